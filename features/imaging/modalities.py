"""The values of the DICOM Modality attribute that belong to images."""

# DR is not in the standard, but devices write it for digital radiography.
PROJECTION_MODALITIES = ("CR", "DR", "DX", "IO", "MG", "PX", "RF", "RG", "XA")

MODALITIES = frozenset(PROJECTION_MODALITIES) | {
    *("BDUS", "BI", "BMD", "CT", "DF", "DG", "DOC", "DS", "ECG", "ES", "GM", "IVOCT"),
    *("IVUS", "MR", "NM", "OCT", "OP", "OPT", "OT", "PT", "RTDOSE", "RTIMAGE", "SC", "SEG"),
    *("SM", "SR", "TG", "US", "XC"),
}
