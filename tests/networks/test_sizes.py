"""Parameter counts of the baselines, against their papers and their authors' models."""

import pytest
import torch

from bandwise.models.registry import create_network

LONGKOU = {"groups": 2, "first_depth": 2, "second_depth": 2, "third_depth": 1}

# name, patch, bands, classes, parameters, and any options
COUNTS = [
    ("mlp", 9, 15, 6, 120_710),
    ("mlp", 9, 15, 15, 123_023),
    ("mlp", 17, 25, 15, 507_663),
    ("cnn2d", 9, 15, 15, 288_495),
    ("cnn2d", 17, 25, 15, 1_008_783),
    ("cnn3d", 9, 15, 15, 397_391),
    ("cnn3d", 17, 25, 15, 9_482_319),
    ("hamida", 5, 144, 15, 40_610),
    ("hamida", 9, 15, 15, 70_010),
    ("hamida", 17, 25, 15, 385_535),
    ("vit", 9, 15, 15, 3_970_255),
    ("vit", 17, 25, 15, 6_074_191),
    ("diffformer", 9, 15, 6, 163_686),
    ("diffformer", 9, 15, 15, 163_983),
    ("diffformer", 12, 15, 15, 224_463),
    ("diffformer", 17, 25, 15, 548_623),
    ("simpoolformer", 8, 15, 18, 771_122),
    ("simpoolformer", 8, 15, 15, 770_351),
    ("hybridkan", 5, 15, 18, 142_690),
    ("hybridkan", 9, 15, 18, 142_690),
    ("hybridkan", 10, 15, 15, 141_823),
    ("hybridkan", 17, 25, 15, 291_103),
    ("morphmamba", 9, 15, 18, 67_650),
    ("morphmamba", 9, 15, 15, 67_263),
    ("morphmamba", 4, 15, 15, 67_013),
    ("morphmamba", 17, 25, 15, 69_443),
    ("wavemamba", 9, 15, 15, 61_711),
    ("wavemamba", 17, 25, 15, 62_991),
    ("ssftt", 13, 30, 16, 153_224),
    ("hit", 15, 204, 16, 51_655_943),
    ("hit", 15, 270, 9, 60_104_990),
    ("gaht", 7, 204, 16, 972_624),
    ("gaht", 7, 270, 9, 1_514_121, LONGKOU),
    ("pit", 15, 270, 9, 103_454_729),
    ("massformer", 13, 30, 9, 309_161),
    ("dbctnet", 9, 270, 9, 40_265),
    ("lsga", 9, 36, 16, 497_296),
    ("hsimae", 9, 32, 16, 4_206_720),
    ("hsimae", 9, 32, 16, 16_649_288, {"width": 256}),
    ("lola-specvit", 15, 15, 9, 254_639_541),
    ("ssmamba", 4, 15, 15, 49_615),
    ("ssmamba", 8, 15, 15, 49_615),
    ("pyformer", 8, 15, 15, 16_680_533),
    ("madanet", 27, 32, 16, 112_443),
    ("hybrid-vit", 8, 15, 15, 836_559),
]


def parameters(name, patch, bands, classes, options=None):
    with torch.device("meta"):
        network = create_network(name, bands=bands, patch=patch, classes=classes, **options or {})
    return list(network.parameters())


@pytest.mark.parametrize("case", COUNTS, ids=lambda case: "-".join(map(str, case[:4])))
def test_parameter_count(case):
    assert sum(weight.numel() for weight in parameters(*case[:4], *case[5:])) == case[4]


def test_lola_specvit_trains_only_its_adapters_unless_asked():
    def trained(**options):
        weights = parameters("lola-specvit", 15, 15, 9, options)
        return sum(weight.numel() for weight in weights if weight.requires_grad)

    assert trained() == 73_586_832
    assert trained(train_everything=True) == 254_639_541
