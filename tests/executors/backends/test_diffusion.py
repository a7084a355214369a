"""Real pipelines with tiny random weights: the plumbing is tested, never the pictures' quality."""

import pytest

from strategy_search.executors.calls import Fault
from tests.support.provider_client import picture, request_to, send, send_all, user

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def flux(tmp_path_factory):
    diffusers, torch, transformers = map(pytest.importorskip, ("diffusers", "torch", "transformers"))
    torch.manual_seed(0)
    words = ["<|endoftext|>", *"abcdefghijklmnopqrstuvwxyz"]
    tokenizer = transformers.Qwen2Tokenizer(vocab={word: n for n, word in enumerate(words)}, merges=[])
    tokenizer.chat_template = "{{ messages[0].content }}"
    # The pipeline reads the text encoder's 27th layer.
    text = transformers.Qwen3Config(
        vocab_size=32,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=28,
        num_attention_heads=1,
        num_key_value_heads=1,
        head_dim=8,
    )
    pipeline = diffusers.Flux2KleinPipeline(
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True),
        vae=diffusers.AutoencoderKLFlux2(
            block_out_channels=(4, 4, 4, 4), layers_per_block=1, latent_channels=1, norm_num_groups=1
        ),
        text_encoder=transformers.Qwen3ForCausalLM(text),
        tokenizer=tokenizer,
        transformer=diffusers.Flux2Transformer2DModel(
            in_channels=4,
            num_layers=1,
            num_single_layers=1,
            attention_head_dim=16,
            num_attention_heads=1,
            joint_attention_dim=24,
            axes_dims_rope=(4, 4, 4, 4),
            guidance_embeds=False,
        ),
        is_distilled=True,
    )
    folder = tmp_path_factory.mktemp("flux")
    pipeline.save_pretrained(folder)
    return {"provider": "diffusers", "model": str(folder), "image_size": "96x64"}


def drawing(section, *parts, sample=0):
    return request_to(section, user(*parts), role="generator", sample=sample)


def test_the_picture_follows_from_the_sample_the_prompt_and_the_inputs(flux):
    red, blue = picture("red"), picture("blue")
    first, *others = [
        drawing(flux, "solid", red),
        drawing(flux, "solid", red, sample=1),
        drawing(flux, "dashed", red),
        drawing(flux, "solid", blue),
        drawing(flux, "solid", red, blue),
        drawing(flux, "solid"),
        drawing(flux | {"quality": "2"}, "solid", red),
    ]
    pictures = [reply.pictures[0] for reply in send_all([first, *others, first])]
    assert {(drawn.width, drawn.height) for drawn in pictures} == {(96, 64)}
    assert pictures[0] == pictures[-1]
    assert len(set(pictures)) == 1 + len(others)


def test_a_picture_that_the_pipeline_turns_down_is_a_refusal(flux):
    reply = send(drawing(flux, "solid", picture(size=(8, 8))))
    assert (reply.finish, reply.pictures) == ("refused", ())
    assert "too small" in reply.text


def test_a_folder_with_no_model_is_fatal(tmp_path):
    pytest.importorskip("diffusers")
    with pytest.raises(Fault, match=r"cannot load .* Check the model's name") as caught:
        send(drawing({"provider": "diffusers", "model": str(tmp_path)}, "solid"))
    assert (caught.value.kind, caught.value.billed) == ("fatal", False)
