"""The parts of a refDes, and plain names for instruments and places."""

from collections import Counter
from collections.abc import Collection, Sequence


def short_code(refdes: str) -> str:
    """The last part of a refDes, by which people know an instrument."""
    return refdes.rpartition("-")[2]


def node_of(refdes: str) -> str:
    return "-".join(refdes.split("-")[:2])


def site_of(refdes: str) -> str:
    return refdes.partition("-")[0]


def class_of(refdes: str) -> str:
    """OOI's five-character instrument class. Unlike the catalog's, it outlives the instrument."""
    return short_code(refdes)[:5]


def delivers_elsewhere(refdes: str) -> bool:
    """Seismometers and low-frequency hydrophones have no folder in the archive."""
    return class_of(refdes).startswith(("OBS", "HYDLF"))


def row_order(refdes: str) -> tuple[str, str]:
    return short_code(refdes), refdes


_KINDS = {
    "ADCPS": "current profiler",
    "ADCPT": "current profiler",
    "BOTPT": "seafloor tilt sensor",
    "CAMDS": "still camera",
    "CAMHD": "video camera",
    "CTDBP": "CTD",
    "CTDPF": "CTD",
    "D1000": "vent thermometer",
    "FLORD": "fluorometer",
    "FLORT": "fluorometer",
    "HPIES": "electrometer",
    "HYDBB": "hydrophone",
    "HYDLF": "hydrophone",
    "NUTNR": "nitrate sensor",
    "OBSBB": "seismometer",
    "OBSSP": "seismometer",
    "OPTAA": "spectrophotometer",
    "PARAD": "light sensor",
    "PCO2W": "CO2 sensor",
    "PHSEN": "pH sensor",
    "PREST": "pressure sensor",
    "SPKIR": "radiometer",
    "TMPSF": "thermistor array",
    "TRHPH": "vent fluid probe",
    "VADCP": "current profiler",
    "VEL3D": "current meter",
    "VELPT": "current meter",
    "ZPLSC": "sonar",
}
_PLACES = {
    "CE02SHBP": "Oregon Shelf",
    "CE04OSBP": "Oregon Offshore",
    "CE04OSPS": "Oregon Offshore",
    "RS01SBPS": "Slope Base",
    "RS01SLBS": "Slope Base",
    "RS01SUM1": "Hydrate Ridge",
    "RS01SUM2": "Hydrate Ridge",
    "RS03ASHS": "ASHES Vents",
    "RS03AXBS": "Axial Base",
    "RS03AXPS": "Axial Base",
    "RS03CCAL": "Central Caldera",
    "RS03ECAL": "Eastern Caldera",
    "RS03INT1": "International District",
    "RS03INT2": "International District",
}
_PARTS = {
    "CE04OSBP": "seafloor",
    "CE04OSPS": "profiler",
    "RS01SBPS": "profiler",
    "RS01SLBS": "seafloor",
    "RS01SUM1": "summit 1",
    "RS01SUM2": "summit 2",
    "RS03AXBS": "seafloor",
    "RS03AXPS": "profiler",
    "RS03INT1": "1",
    "RS03INT2": "2",
}
"""What tells apart two sites at one place."""
_REGIONS = {"RS03": "Axial Seamount", "CE02": "Endurance", "CE04": "Endurance"}
_NODES = {"SF": "science pod", "PC": "mooring platform"}
_NUMBERS = ["no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def name_kind(refdes: str) -> str:
    return _KINDS.get(class_of(refdes), f"{class_of(refdes)} instrument")


def _name_place(refdes: str) -> str:
    return _PLACES.get(site_of(refdes), site_of(refdes))


def name_site(refdes: str) -> str:
    """A name such as "Slope Base profiler". A site that is not known here keeps its code."""
    return f"{_name_place(refdes)} {_PARTS.get(site_of(refdes), '')}".rstrip()


def locate(refdes: str) -> str:
    """Where an instrument is, as "at Central Caldera" or "on the Slope Base profiler"."""
    is_on = _PARTS.get(site_of(refdes)) in ("seafloor", "profiler")
    return f"{'on the' if is_on else 'at'} {name_site(refdes)}"


def name_plainly(refdes: str) -> str:
    """A name such as "Radiometer, Axial Base profiler (SPKIRA301)"."""
    kind = name_kind(refdes)
    kind = kind if kind.startswith("pH") else kind[0].upper() + kind[1:]
    return f"{kind}, {name_site(refdes)} ({short_code(refdes)})"


def list_keywords(refdes: str) -> str:
    """Words whose start a person may type to find an instrument, beyond those of its refDes."""
    code, region = short_code(refdes), _REGIONS.get(refdes[:4], "")
    names = f"{name_kind(refdes)}s {name_site(refdes)} {name_node(refdes)} {region}"
    return f"{names} {site_of(refdes)[4:]} {code[5:]} {code[6:]}".lower()


def name_node_kind(refdes: str) -> str:
    return _NODES.get(refdes.split("-")[1][:2], "seafloor node")


def name_node(refdes: str) -> str:
    node = refdes.split("-")[1]
    code = "" if node[:2] in _NODES else f" {node}"
    return f"the {_name_place(refdes)} {name_node_kind(refdes)}{code}"


def format_count(number: int, noun: str) -> str:
    if number == 1:
        return f"{'an' if noun[0] in 'aeiouAEIOU' else 'a'} {noun}"
    return f"{_NUMBERS[number] if number < len(_NUMBERS) else number} {noun}s"


def join_words(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def is_whole_node(names: Collection[str], everyone: Collection[str]) -> bool:
    """Whether these instruments are of one node, and at least two thirds of its instruments."""
    nodes = set(map(node_of, names))
    size = sum(node_of(refdes) in nodes for refdes in everyone)
    return len(nodes) == 1 and len(names) > 1 and 3 * len(names) >= 2 * size


def name_instruments(names: Sequence[str], everyone: Collection[str]) -> str:
    """Name one as "a sonar at Oregon Shelf (ZPLSCB101)", and more by their node or kinds."""
    if len(names) == 1:
        kind = format_count(1, name_kind(names[0]))
        return f"{kind} {locate(names[0])} ({short_code(names[0])})"
    if is_whole_node(names, everyone):
        return name_node(names[0])
    kinds = Counter(map(name_kind, names))
    counted = [format_count(size, kind) for kind, size in kinds.most_common()]
    words = join_words(counted) if len(kinds) <= 2 else format_count(len(names), "instrument")
    return words + (f" {locate(names[0])}" if len(set(map(name_site, names))) == 1 else "")
