# TODO: move the handlers here.
for _name in ["places", "index"]:
    __import__(f"retrieval.regions.{_name}")
