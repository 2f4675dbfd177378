"""The numerical library of IRMA: arrays in, arrays out, and no Django."""
