#!/bin/sh
# head | worker | any strategy-search command. With RAY_HEAD=host:port, `serve` joins that cluster.
set -eu

start_ray() {
    # Saying that there is no TPU keeps Ray from asking a metadata service about one.
    $launch ray start --disable-usage-stats --resources='{"TPU": 0}' --object-store-memory=536870912 "$@"
}

launch="exec"
case "${1:-}" in
head)
    shift
    start_ray --block --head --port=6379 --include-dashboard=false --num-cpus=0 "$@"
    ;;
worker)
    shift
    start_ray --block --address="${RAY_HEAD:?set it to the address of the Ray head}" "$@"
    ;;
serve)
    if [ -n "${RAY_HEAD:-}" ]; then
        # Ray lets a program drive a cluster only from one of its nodes.
        launch="command"
        start_ray --address="$RAY_HEAD" --num-cpus=0
        set -- "$@" --ray-address "$RAY_HEAD"
    fi
    ;;
esac
exec strategy-search "$@"
