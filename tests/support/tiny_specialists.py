"""Tiny vision models with random weights. They exercise the code, and their output means nothing."""

from importlib.util import find_spec

import pytest

from strategy_search.executors.specialists import Specialists

INSTALLED = pytest.mark.skipif(not find_spec("transformers"), reason="the `local` extra is not installed")


def require_weights(name):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download(name, "model.safetensors")
    except OSError as error:
        pytest.skip(f"{name} cannot be fetched: {error}")


def build(folder):
    import torch
    import transformers as hf

    small = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}
    detector = hf.DetrConfig(
        backbone_config=hf.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=[4]),
        **dict.fromkeys(("d_model", "encoder_ffn_dim", "decoder_ffn_dim"), 32),
        encoder_layers=1,
        decoder_layers=1,
        num_queries=3,
        id2label={0: "cat"},
    )
    segmenter = hf.SamConfig(
        vision_config=small
        | {"image_size": 64, "output_channels": 32, "mlp_dim": 32, "num_pos_feats": 16, "global_attn_indexes": [1]},
        prompt_encoder_config={"hidden_size": 32, "image_size": 64},
        mask_decoder_config=small | {"mlp_dim": 32, "iou_head_hidden_dim": 32},
    )
    depth = hf.DepthAnythingConfig(
        backbone_config=hf.Dinov2Config(**small, image_size=56, out_indices=[1, 2], reshape_hidden_states=False),
        reassemble_hidden_size=32,
        reassemble_factors=[2, 1],
        neck_hidden_sizes=[8, 8],
        fusion_hidden_size=8,
        head_hidden_size=8,
    )
    torch.manual_seed(0)
    detr, sam = hf.DetrForObjectDetection(detector), hf.SamModel(segmenter)
    depth_anything = hf.DepthAnythingForDepthEstimation(depth)
    with torch.no_grad():
        # Sure of themselves, so that something is found.
        detr.class_labels_classifier.bias[0] = 5
        sam.mask_decoder.iou_prediction_head.proj_out.bias[:] = 1
        for name, weights in [*sam.named_parameters(), *depth_anything.named_parameters()]:
            if weights.ndim > 1 and "iou_prediction" not in name:
                weights.normal_(0, 0.2)
        depth_anything.head.conv3.weight.abs_()
    square = {"height": 64, "width": 64}
    built = {
        "detector": (detr, hf.DetrImageProcessorPil(size={"shortest_edge": 64, "longest_edge": 96})),
        "segmenter": (sam, hf.SamProcessor(hf.SamImageProcessorPil(size={"longest_edge": 64}, pad_size=square))),
        "depth": (depth_anything, hf.DPTImageProcessorPil(size={"height": 56, "width": 56})),
    }
    for name, parts in built.items():
        for part in parts:
            part.save_pretrained(folder / name)
    return Specialists(**{name: str(folder / name) for name in built})
