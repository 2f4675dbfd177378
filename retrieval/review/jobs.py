# TODO: move the handlers here.
for _name in ["predictions"]:
    __import__(f"retrieval.review.{_name}")
