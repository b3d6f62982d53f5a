import string
import sys

import pytest
import torch

from bandwise import BandwiseError
from bandwise.networks.text_encoder import encode

transformers = pytest.importorskip("transformers")

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture
def clip(tmp_path):
    letters = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    vocabulary = {
        token: i for i, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])
    }
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[])
    text = {"vocab_size": 54, "max_position_embeddings": 16, "bos_token_id": 52, "eos_token_id": 53}
    config = transformers.CLIPConfig(
        text_config=SIZES | text,
        vision_config=SIZES | {"image_size": 4, "patch_size": 4},
        projection_dim=6,
    )
    model = transformers.CLIPModel(config).eval()
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    return model, tokenizer


def test_clip_gives_its_projected_embedding(clip, tmp_path):
    model, tokenizer = clip
    sentences = ("corn", "soy and hay")
    tokens = tokenizer(sentences, padding=True, return_tensors="pt")
    expected = model.text_projection(model.text_model(**tokens).pooler_output)
    torch.testing.assert_close(encode(sentences, str(tmp_path)), expected)


def test_names_beyond_the_context_still_count(clip, tmp_path):
    first, second = encode(("corn " * 9 + "hay", "corn " * 9 + "woods"), str(tmp_path))
    assert not torch.allclose(first, second)


@pytest.mark.parametrize("fault", ["empty", "weights", "tokenizer", "library"])
def test_without_a_whole_encoder_the_choices_are_named(clip, tmp_path, monkeypatch, fault):
    if fault == "weights":
        weights = clip[0].state_dict()
        del weights["text_projection.weight"]
        clip[0].save_pretrained(tmp_path, state_dict=weights)
    elif fault == "library":
        monkeypatch.setitem(sys.modules, "transformers", None)
    else:
        for file in tmp_path.glob("tokenizer*" if fault == "tokenizer" else "*"):
            file.unlink()
    with pytest.raises(BandwiseError, match=r"text_encoder.*MiniLM.*folder.*prompts=visual"):
        encode(("corn",), str(tmp_path))


def test_a_real_encoder_puts_like_sentences_together():
    try:
        transformers.AutoConfig.from_pretrained(MINILM)
    except OSError:
        pytest.skip(f"{MINILM} cannot be downloaded")
    maize, corn, road = encode(("A field of maize.", "A corn field.", "An asphalt road."), MINILM)
    assert maize.shape == (384,)
    assert torch.cosine_similarity(maize, corn, 0) > torch.cosine_similarity(maize, road, 0) + 0.3
