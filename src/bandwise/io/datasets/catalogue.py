"""The named scenes. Addresses and hashes come from other projects' loaders, and are untried."""

from bandwise.io.datasets.dataset import Bundled, Dataset
from bandwise.io.datasets.download import Download

_EHU = "https://www.ehu.eus/ccwintco/uploads"
_EHU_MIRROR = "https://github.com/gokriznastic/HybridSN/raw/master/data"
_EHU_PAGE = "https://www.ehu.eus/ccwintco"
_HOUSTON = "2013_IEEE_GRSS_DF_Contest"
_SEE_PAGE = "See the publisher's page"


def _classes(text: str) -> tuple[str, ...]:
    return tuple(text.split(", "))


def _ehu(folder: str, file: str, sha256: str) -> Download:
    return Download((f"{_EHU}/{folder}/{file}", f"{_EHU_MIRROR}/{file}"), f"sha256:{sha256}")


def _whu_hi(place: str, shape: tuple[int, int, int], labelled: int, classes: str) -> Dataset:
    return Dataset(
        name=place.lower(),
        title=f"WHU-Hi {place}",
        credit="RSIDEA group, Wuhan University; Zhong et al. (2020), doi:10.1016/j.rse.2020.112012",
        terms="Reportedly for academic use only; see the publisher's page",
        page="http://rsidea.whu.edu.cn/resource_WHUHi_sharing.htm",
        shape=shape,
        labelled=labelled,
        classes=_classes(classes),
        cube_file=(f"WHU_Hi_{place}.mat",),
        label_file=(f"WHU_Hi_{place}_gt.mat",),
    )


def _quh(place: str, shape: tuple[int, int, int], labelled: int, classes: str) -> Dataset:
    return Dataset(
        name=place.lower(),
        title=f"QUH {place}",
        credit="Fu et al. (2023), doi:10.1016/j.isprsjprs.2023.07.013",
        terms=_SEE_PAGE,
        page="https://zenodo.org/record/8223066",
        shape=shape,
        labelled=labelled,
        classes=_classes(classes),
        cube_file=(f"QUH-{place}.mat",),
        masks=((f"{place}_train.mat",), (f"{place}_test.mat",)),
        masks_from="https://github.com/RsAI-lab/QUH-classification-dataset",
    )


DATASETS: tuple[Dataset, ...] = (
    Bundled(
        name="indian-pines",
        title="Indian Pines",
        credit="Baumgardner, Biehl and Landgrebe (2015), 220 Band AVIRIS Hyperspectral Image Data "
        "Set: June 12, 1992 Indian Pine Test Site 3, Purdue University Research Repository, "
        "doi:10.4231/R7RX991C",
        terms="CC BY 3.0",
        page="https://doi.org/10.4231/R7RX991C",
        shape=(145, 145, 200),
        labelled=10_249,
        classes=_classes(
            "Alfalfa, Corn no-till, Corn min-till, Corn, Grass-pasture, Grass-trees, "
            "Grass-pasture mowed, Hay windrowed, Oats, Soybean no-till, Soybean min-till, "
            "Soybean clean, Wheat, Woods, Buildings-grass-trees-drives, Stone-steel towers"
        ),
        cube_file=("indian-pines.npz",),
        label_file=("indian-pines.npz",),
    ),
    Dataset(
        name="salinas",
        title="Salinas",
        credit="AVIRIS, Salinas Valley; distributed by the University of the Basque Country",
        terms=_SEE_PAGE,
        page=_EHU_PAGE,
        shape=(512, 217, 204),
        labelled=54_129,
        classes=_classes(
            "Broccoli green weeds 1, Broccoli green weeds 2, Fallow, Fallow rough plow, "
            "Fallow smooth, Stubble, Celery, Grapes untrained, Soil vineyard develop, "
            "Corn senesced green weeds, Lettuce romaine 4wk, Lettuce romaine 5wk, "
            "Lettuce romaine 6wk, Lettuce romaine 7wk, Vineyard untrained, "
            "Vineyard vertical trellis"
        ),
        cube_file=("Salinas_corrected.mat",),
        label_file=("Salinas_gt.mat",),
        downloads=(
            _ehu(
                "a/a3",
                "Salinas_corrected.mat",
                "5ec1c0d22f56d18ecd336f8e35735863c0f160682e04e0c18ef3f89a3334d87d",
            ),
            _ehu(
                "f/fa",
                "Salinas_gt.mat",
                "ecfab4d31ef5553f097943235d8ea502038eb4a2067b2ad10b33e37c949955e2",
            ),
        ),
    ),
    Dataset(
        name="pavia-university",
        title="Pavia University",
        credit=(
            "ROSIS, provided by Paolo Gamba, University of Pavia; "
            "distributed by the University of the Basque Country"
        ),
        terms=_SEE_PAGE,
        page=_EHU_PAGE,
        shape=(610, 340, 103),
        labelled=42_776,
        classes=_classes(
            "Asphalt, Meadows, Gravel, Trees, Painted metal sheets, Bare soil, Bitumen, "
            "Self-blocking bricks, Shadows"
        ),
        cube_file=("PaviaU.mat",),
        label_file=("PaviaU_gt.mat",),
        downloads=(
            _ehu(
                "e/ee",
                "PaviaU.mat",
                "28447fa87f7a5797845e9a189c0da85e23b1d06a4ba7361e5ff44efbf834d2fb",
            ),
            _ehu(
                "5/50",
                "PaviaU_gt.mat",
                "23f6a426928f9b32984adffe659e29f554f9fb6c93b5a107528d308d5087a829",
            ),
        ),
    ),
    Dataset(
        name="houston-2013",
        title="Houston 2013",
        credit="NCALM, University of Houston, and the 2013 IEEE GRSS Data Fusion Contest",
        terms=_SEE_PAGE,
        page="https://machinelearning.ee.uh.edu",
        shape=(349, 1905, 144),
        labelled=15_029,
        classes=_classes(
            "Healthy grass, Stressed grass, Synthetic grass, Trees, Soil, Water, Residential, "
            "Commercial, Road, Highway, Railway, Parking lot 1, Parking lot 2, Tennis court, "
            "Running track"
        ),
        cube_file=(f"{_HOUSTON}_CASI.tif", "Houston13_HSI.mat"),
        masks=(
            (f"{_HOUSTON}_Samples_TR.txt", "Houston_TrainImage.mat"),
            (f"{_HOUSTON}_Samples_VA.txt", "Houston_TestImage.mat"),
        ),
        masks_from="the contest's archive, 2013_DFTC.zip",
        downloads=(
            Download(
                ("https://machinelearning.ee.uh.edu/2egf4tg8hial13gt/2013_DFTC.zip",),
                "sha256:f4d619d5cbcb09d0301038f1b8fe83def6c2d484334b7b8127740a00ecf7e245",
                tuple(
                    f"{_HOUSTON}_{end}" for end in ("CASI.tif", "Samples_TR.txt", "Samples_VA.txt")
                ),
            ),
        ),
    ),
    Dataset(
        name="loukia",
        title="HyRANK Loukia",
        credit="The HyRANK satellite data set, Zenodo record 1222202",
        terms=_SEE_PAGE,
        page="https://zenodo.org/record/1222202",
        shape=(249, 945, 176),
        labelled=13_503,
        classes=_classes(
            "Dense urban fabric, Mineral extraction sites, Non-irrigated arable land, Fruit trees, "
            "Olive groves, Broad-leaved forest, Coniferous forest, Mixed forest, "
            "Dense sclerophyllous vegetation, Sparse sclerophyllous vegetation, "
            "Sparsely vegetated areas, Rocks and sand, Water, Coastal water"
        ),
        cube_file=("Loukia.tif",),
        label_file=("Loukia_GT.tif",),
        downloads=(
            Download(
                ("https://zenodo.org/record/1222202/files/HyRANK_satellite.zip",),
                "md5:a940e79ffa65a6b28174b0d2b3ce8836",
                ("Loukia.tif", "Loukia_GT.tif"),
            ),
        ),
    ),
    _whu_hi(
        "LongKou",
        (550, 400, 270),
        204_542,
        "Corn, Cotton, Sesame, Broad-leaf soybean, Narrow-leaf soybean, Rice, Water, "
        "Roads and houses, Mixed weed",
    ),
    _whu_hi(
        "HongHu",
        (940, 475, 270),
        386_693,
        "Red roof, Road, Bare soil, Cotton, Cotton firewood, Rape, Chinese cabbage, Pakchoi, "
        "Cabbage, Tuber mustard, Brassica parachinensis, Brassica chinensis, "
        "Small Brassica chinensis, Lactuca sativa, Celtuce, Film-covered lettuce, "
        "Romaine lettuce, Carrot, White radish, Garlic sprout, Broad bean, Tree",
    ),
    _quh(
        "Pingan",
        (1230, 1000, 176),
        1_140_937,
        "Ship, Seawater, Trees, Concrete structure building, Floating pier, Brick houses, "
        "Steel houses, Wharf construction land, Car, Road",
    ),
    _quh(
        "Qingyun",
        (880, 1360, 176),
        954_893,
        "Trees, Concrete building, Car, Ironhide building, Plastic playground, Asphalt road",
    ),
    _quh(
        "Tangdaowan",
        (1740, 860, 176),
        557_366,
        "Rubber track, Flagging, Sandy, Asphalt, Boardwalk, Rocky shallows, Grassland, Bulrush, "
        "Gravel road, Ligustrum vicaryi, Coniferous pine, Spiraea, Bare soil, Buxus sinica, "
        "Photinia serrulata, Populus, Ulmus pumila, Seawater",
    ),
)
