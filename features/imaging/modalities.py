"""The values of the DICOM Modality attribute that belong to images."""

PROJECTION_MODALITIES = ("CR", "DX", "IO", "MG", "PX", "RF", "RG", "XA")

MODALITIES = frozenset(PROJECTION_MODALITIES) | {
    *("BDUS", "BI", "BMD", "CT", "DF", "DG", "DOC", "DR", "DS", "ECG", "ES", "GM", "IVOCT"),
    *("IVUS", "MR", "NM", "OCT", "OP", "OPT", "OT", "PT", "RTDOSE", "RTIMAGE", "SC", "SEG"),
    *("SM", "SR", "TG", "US", "XC"),
}
