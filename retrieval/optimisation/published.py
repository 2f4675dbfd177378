"""The error rates that the papers print, in per cent. They were measured on other images."""

#: Dahmen et al. 2000: the nearest neighbour's and the kernel densities'.
TABLE_1 = {
    "euclidean": (18.1, 16.4),
    "tangent": (15.3, 14.8),
    "distortion": (16.5, 14.7),
    "distorted-tangent": (14.2, 12.5),
}
TABLE_2 = {
    "euclidean": (14.8, 14.2),
    "tangent": (13.7, 12.9),
    "distortion": (14.5, 13.2),
    "distorted-tangent": (10.6, 10.3),
}
#: The error, the mean rank and the top-3 error, where the text gives them.
REFINEMENTS = {
    "threshold": ("10.3", "1.18", ""),
    "aspect": ("8.9", "", ""),
    "cost": ("8.6", "1.17", "under 2"),
}
ICON_SIZE = {"32": 18.1, "320": 18.0}
COOCCURRENCE = "29 or more"

#: Güld et al. 2008, table 1: each year's references, classes, and errors for k = 1 and 5.
BASELINE = {
    2005: (9_000, 57, 13.3, 14.8),
    2006: (10_000, 116, 21.7, 22.0),
    2007: (11_000, 116, 20.0, 18.0),
}
