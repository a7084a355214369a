from strategy_search.cli import main

main()
