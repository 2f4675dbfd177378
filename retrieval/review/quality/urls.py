from django.urls import path

from retrieval.review.quality import api, views

urlpatterns = [path("review/quality/", views.quality, name="review-quality")]

api_urlpatterns = [
    path("quality/", api.QualityList.as_view(), name="api-quality"),
    path("quality/decisions/", api.QualityDecision.as_view(), name="api-quality-decision"),
    path("pacs/body-parts/", api.BodyParts.as_view(), name="api-body-parts"),
    path("pacs/body-parts/csv/", api.BodyPartsFile.as_view(), name="api-body-parts-csv"),
]
