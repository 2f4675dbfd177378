"""The first paper's six regions, for labels that are words and not codes."""

import re

_WORDS = {
    "spine": "spine vertebra cervical thoracic lumbar thoracolumbar lumbosacral sacrum coccyx "
    "cspine tspine lspine sspine",
    "skull": "skull head cranium sinus face orbit jaw mandible maxilla nose",
    "chest": "chest thorax lung rib sternum",
    "breast": "breast mammogram mammography",
    "abdomen": "abdomen pelvis",
    "limbs": "limb extremity shoulder clavicle scapula arm humerus elbow forearm wrist hand finger "
    "thumb hip thigh femur knee patella leg ankle foot feet heel calcaneus toe",
}
_REGION_OF = {word: region for region, words in _WORDS.items() for word in words.split()}


def region_of_words(text: str) -> str | None:
    """The region of the first body part that an English label names, if it names one."""
    for word in re.findall(r"[a-z]+", text.casefold()):
        if region := _REGION_OF.get(word) or _REGION_OF.get(word.removesuffix("s")):
            return region
    return None
