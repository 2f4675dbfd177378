# TODO: move the handlers here.
for _name in ["folders", "body_parts", "pull"]:
    __import__(f"retrieval.pacs.{_name}")
