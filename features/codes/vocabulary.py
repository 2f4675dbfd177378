"""Built-in names for the top of each axis and for the common views and body parts."""

from features.codes.syntax import Level


def _sides(part: str, left: str, right: str) -> dict[str, str]:
    return {left: f"left {part}", right: f"right {part}"}


def _variants(prefix: str, name: str, variants: dict[str, str]) -> dict[str, str]:
    return {prefix: name} | {prefix + digit: f"{name} {how}" for digit, how in variants.items()}


_EXPOSURES = {
    "1": "(survey)",
    "2": "(tomogram)",
    "3": "(high kV)",
    "4": "(low kV)",
    "7": "(magnified)",
}
_BREATH = {"1": "on inspiration", "2": "on expiration", "5": "standing"}
_FRONTAL = _BREATH | {
    "6": "seated",
    "7": "lying on the back",
    "8": "lying face down",
    "9": "lying on the side",
    "f": "angled",
}
_LATERAL = _BREATH | {"8": "bending forward", "9": "bending back"}

_TECHNIQUE = {
    "1": "X-ray",
    "11": "radiograph",
    **_variants("111", "digital radiograph", _EXPOSURES | {"e": "(filtered for a child)"}),
    **_variants("112", "film radiograph", _EXPOSURES | {"d": "(filtered for a child)"}),
    "12": "fluoroscopy",
    "13": "angiogram",
    "14": "CT",
    "15": "bone density scan",
    "2": "ultrasound",
    "3": "MR",
    "4": "nuclear scan",
    "5": "visible light",
    "6": "biosignal",
    "7": "other technique",
    "8": "digitised copy",
    "9": "illustration",
}

_DIRECTION = {
    "1": "frontal",
    **_variants("11", "PA", _FRONTAL),
    **_variants("12", "AP", _FRONTAL),
    "2": "lateral",
    **_variants("21", "lateral from the right", _LATERAL),
    **_variants("22", "lateral from the left", _LATERAL),
    "23": "lateral",
    "24": "lateral from the outer side",
    "3": "axial",
    "31": "from above",
    "32": "from below",
    "4": "special view",
    "41": "oblique",
    "42": "Caldwell view",
    "43": "Waters view",
    "45": "from under the chin",
    "46": "from under the chin to the forehead",
    "49": "right front oblique",
    "4a": "left front oblique",
    "4b": "Towne view",
    "5": "two planes at once",
}

_HEAD_AND_SPINE = {
    "2": "skull",
    "21": "face",
    "212": "eye sockets",
    "213": "nose and sinuses",
    "214": "upper jaw",
    "215": "lower jaw",
    "216": "jaw joint",
    "219": "teeth",
    "22": "skull base",
    "221": "petrous ridge",
    "23": "skull vault",
    "233": "back of the skull",
    "3": "spine",
    "31": "cervical spine",
    "311": "odontoid peg",
    "313": "top of the cervical spine",
    "314": "bottom of the cervical spine",
    "32": "thoracic spine",
    "321": "cervicothoracic junction",
    "33": "lumbar spine",
    "331": "thoracolumbar junction",
    "332": "top of the lumbar spine",
    "333": "bottom of the lumbar spine",
    "34": "sacral spine",
    "35": "coccyx",
}

_ARM = {
    "4": "arm",
    "41": "hand",
    "411": "finger",
    "412": "metacarpals",
    "413": "carpals",
    **_sides("hand", "414", "415"),
    **_sides("finger", "416", "417"),
    "42": "wrist",
    **_sides("wrist", "421", "422"),
    "43": "forearm",
    **_sides("forearm near the wrist", "433", "434"),
    **_sides("forearm near the elbow", "435", "436"),
    **_sides("forearm", "437", "438"),
    "44": "elbow",
    **_sides("elbow", "441", "442"),
    "45": "humerus",
    **_sides("humerus", "451", "452"),
    **_sides("humerus near the shoulder", "453", "454"),
    **_sides("humerus near the elbow", "455", "456"),
    "46": "shoulder",
    "461": "shoulder blade",
    **_sides("shoulder", "462", "463"),
    **_sides("AC joint", "464", "465"),
    **_sides("shoulder blade", "466", "467"),
}

_TRUNK = {
    "5": "chest",
    "51": "rib cage",
    "511": "collarbone",
    "513": "breastbone",
    **_sides("ribs", "515", "514"),
    **_sides("collarbone", "516", "517"),
    "52": "lungs",
    "54": "mediastinum",
    "55": "heart",
    "6": "breast",
    **_sides("breast", "62", "61"),
    "7": "abdomen",
    "71": "upper abdomen",
    "712": "epigastrium",
    "72": "mid-abdomen",
    **_sides("flank", "723", "721"),
    "722": "around the navel",
    "73": "lower abdomen",
    **_sides("iliac fossa", "733", "731"),
    "732": "above the pubis",
    **_sides("half of the abdomen", "74", "75"),
    "8": "pelvis",
    "81": "sacrum",
    "811": "sacroiliac joint",
    "82": "ilium",
    "83": "pubis",
}

_LEG = {
    "9": "leg",
    "91": "foot",
    "911": "toe",
    "912": "metatarsals",
    "913": "tarsals",
    **_sides("foot", "914", "915"),
    "916": "forefoot",
    "917": "heel",
    **_sides("forefoot", "918", "919"),
    **_sides("tarsals", "91a", "91b"),
    "92": "ankle",
    **_sides("ankle", "921", "922"),
    "93": "lower leg",
    **_sides("lower leg near the ankle", "933", "934"),
    **_sides("lower leg near the knee", "935", "936"),
    "94": "knee",
    "941": "kneecap",
    **_sides("knee", "942", "943"),
    "95": "thigh",
    "951": "thigh near the knee",
    "952": "thigh near the hip",
    **_sides("thigh near the knee", "953", "954"),
    **_sides("thigh near the hip", "955", "956"),
    "96": "hip",
    **_sides("hip", "961", "962"),
}

_BIOSYSTEM = {
    "1": "nervous system",
    "2": "heart and vessels",
    "3": "airways and lungs",
    "37": "windpipe",
    "4": "digestive tract",
    "43": "stomach",
    "44": "small bowel",
    "45": "large bowel",
    "5": "urinary tract",
    "51": "kidney",
    "6": "reproductive organs",
    "625": "breast tissue",
    "7": "bones and muscles",
}

NAMES = {
    Level.TECHNIQUE: _TECHNIQUE,
    Level.DIRECTION: _DIRECTION,
    Level.ANATOMY: {"1": "whole body", "a": "tissue sample"}
    | _HEAD_AND_SPINE
    | _ARM
    | _TRUNK
    | _LEG,
    Level.BIOSYSTEM: _BIOSYSTEM,
}
