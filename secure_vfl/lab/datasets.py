"""Public data sets that suites can name. docs/bench.md says where to download each."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from secure_vfl.errors import DataError
from secure_vfl.tables.cells import Cells
from secure_vfl.tables.formats.readers import read_sheet
from secure_vfl.tables.options import Reading
from secure_vfl.tables.partition import numbered
from secure_vfl.tables.sheets import Sheet


class Known(NamedTuple):
    file: str
    label: str
    model: str
    """Empty if it has more than two classes."""
    drop: tuple[str, ...] = ()
    header: bool = True
    recode: Callable[[Any], Any] | None = None
    smote: bool = False


_HERE = Path(__file__).parents[1] / "datasets"  # Its CREDITS.md has the sources and licences.
BUNDLED = {
    "shuttle": "Space shuttle anomalies (UCI Statlog, CC BY 4.0)",
    "randhie": "Doctor visits (RAND Health Insurance Experiment, public domain)",
}
_FRAUD = Known("credit_card_fraud.parquet", "Class", "logistic")
_PLACES = "LATITUDE FLOOR BUILDINGID SPACEID RELATIVEPOSITION USERID PHONEID TIMESTAMP"
CATALOGUE = {
    "shuttle": Known(str(_HERE / "shuttle.csv.gz"), "anomaly", "logistic"),
    "randhie": Known(str(_HERE / "randhie.csv.gz"), "mdvis", "ridge"),
    "fraud": _FRAUD,
    "fraud-smote": _FRAUD._replace(smote=True),
    "nsl-kdd": Known(
        "nsl_kdd_train.csv.gz", "41", "logistic", ("42",), False, lambda x: 1.0 * (x != "normal")
    ),
    "bank": Known("bank_marketing.csv.gz", "y", "logistic"),
    "credit-default": Known(
        "credit_default.csv.gz", "default.payment.next.month", "logistic", ("ID",)
    ),
    "blog": Known("blog_feedback_train.csv.gz", "280", "ridge", header=False),
    "financial": Known("financial.csv.gz", "sp500 close", "ridge", ("date",)),
    "ujiindoorloc": Known(
        "ujiindoorloc_train.csv.gz", "LONGITUDE", "ridge", tuple(_PLACES.split())
    ),
    "casp": Known("casp.csv.gz", "RMSD", "ridge"),
    "pendigits": Known("pendigits.csv.gz", "16", "", header=False),
    "mnist-5k": Known("mnist_5k.csv.gz", "784", "", header=False),
    "digits": Known("digits.csv.gz", "64", "", header=False),
}


def locate(name: str, folder: Path | None) -> Path:
    if name == "digits":
        import sklearn.datasets

        folder = Path(sklearn.datasets.__file__).with_name("data")
    path = (folder or Path()) / CATALOGUE[name].file
    if not path.is_file():
        raise DataError(
            f"the data set {name} needs the file {path}",
            "download it as docs/bench.md says, and name its folder with ⟨data⟩",
        )
    return path


def _without_header(path: Path) -> Sheet:
    """Its columns are named by their places."""
    sheet = read_sheet(path, Reading(no_header=True), "@1")
    return replace(sheet, names=[*map(str, range(len(sheet.names)))], headed=True)


def read_known(name: str, path: Path, id_column: str) -> Sheet:
    known = CATALOGUE[name]
    sheet = read_sheet(path, Reading(), known.label) if known.header else _without_header(path)
    if (label := sheet.find(known.label)) is None:
        raise sheet.error("it has too few columns", "download it again")
    if known.recode:
        sheet.columns[label] = Cells.of_floats(known.recode(sheet.texts(label)))
    return numbered(sheet, id_column)
