from django.urls import path
from rest_framework.routers import SimpleRouter

from retrieval.review import api, views

urlpatterns = [
    path("review/", views.unlabelled, name="review"),
    path("review/proposals/", views.proposals, name="review-proposals"),
    path("review/changes/", views.changes, name="review-changes"),
    path("review/terms/", views.vocabulary, name="review-terms"),
    path("review/labels/<str:name>.csv", views.export, name="review-export"),
    path("archive/<int:pk>/labels/", views.image_labels, name="image-labels"),
]

_router = SimpleRouter()
_router.register("proposals", api.ProposalViewSet, "api-proposal")
_router.register("label-changes", api.ChangeViewSet, "api-label-change")
_router.register("terms", api.TermViewSet, "api-term")
api_urlpatterns = [
    path("review/", api.Queue.as_view(), name="api-review"),
    path("labels/", api.LabelDecision.as_view(), name="api-labels"),
    path("labels.csv", api.LabelExport.as_view(), name="api-label-file"),
    *_router.urls,
]
