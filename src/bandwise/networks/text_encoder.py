"""Sentences to embeddings, with any Hugging Face text encoder."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bandwise.errors import BandwiseError, import_extra

_LONGEST = 512


def _load(encoder: str) -> tuple[Any, Any]:
    transformers = import_extra("transformers", "text", "Encoding text")
    source = str(Path(encoder).expanduser()) if encoder.startswith("~") else encoder
    safely = {"trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(source, **safely)
    # A CLIP saved with its text half alone keeps the projection that makes its embedding.
    projected = "CLIPTextModelWithProjection" in (config.architectures or ())
    kind = transformers.CLIPTextModelWithProjection if projected else transformers.AutoModel
    model, report = kind.from_pretrained(source, output_loading_info=True, **safely)
    # The library fills gaps with random values, and makes up an empty vocabulary.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"it has no weights for {missing[0]}")
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, **safely)
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise ValueError("it has no tokenizer files")
    return tokenizer, model.get_encoder() if config.is_encoder_decoder else model


def _embed(tokenizer: Any, model: Any, sentence: str) -> Tensor:
    """Text beyond the encoder's context is read in further pieces, so no class name is lost."""
    config = getattr(model.config, "text_config", model.config)
    limit = min(tokenizer.model_max_length, getattr(config, "max_position_embeddings", _LONGEST))
    pieces = tokenizer(
        [sentence], truncation=True, max_length=min(limit, _LONGEST), return_overflowing_tokens=True
    )["input_ids"]
    total = torch.zeros(())
    for piece in pieces:
        ids = torch.tensor([piece])
        output = getattr(model, "get_text_features", model)(input_ids=ids)
        if hasattr(model, "get_text_features"):
            embedding = getattr(output, "pooler_output", output)
        else:
            embedding = getattr(output, "text_embeds", output.last_hidden_state.mean(1))
        total = total + len(piece) * embedding[0].float()
    return total / sum(map(len, pieces))


# The embeddings are kept, since a study asks for the same ones often. The encoder is let go.
@lru_cache(maxsize=64)
@torch.no_grad()
def encode(sentences: tuple[str, ...], encoder: str) -> Tensor:
    """(sentences, width): CLIP's text embedding or, from other encoders, the mean token."""
    try:
        with torch.random.fork_rng(devices=[]):
            tokenizer, model = _load(encoder)
            return torch.stack([_embed(tokenizer, model, sentence) for sentence in sentences])
    except Exception as error:  # The hub, its client and each file format raise their own kinds.
        cause = (str(error).strip() or repr(error)).splitlines()[0].rstrip(".")
        raise BandwiseError(
            f"Cannot use the text encoder {encoder!r}: {cause}. Set text_encoder to another "
            "Hugging Face model (such as sentence-transformers/all-MiniLM-L6-v2) or to a folder "
            "that holds one, or train without text by setting prompts=visual or prompts=none. In "
            "a study that compares prompts, keep the rows without text instead (--models)."
        ) from error
