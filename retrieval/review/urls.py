from django.urls import path
from rest_framework.routers import SimpleRouter

from retrieval.review import api, views
from retrieval.review.groups import urls as groups
from retrieval.review.quality import urls as quality

urlpatterns = [
    path("review/", views.unlabelled, name="review"),
    path("review/findings/", views.findings, name="review-findings"),
    path("review/proposals/", views.proposals, name="review-proposals"),
    path("review/changes/", views.changes, name="review-changes"),
    path("review/terms/", views.vocabulary, name="review-terms"),
    path("review/labels/<str:name>.csv", views.export, name="review-export"),
    path("archive/<int:pk>/labels/", views.image_labels, name="image-labels"),
    path("archive/<int:pk>/findings/", views.image_findings, name="image-findings"),
    *groups.urlpatterns,
    *quality.urlpatterns,
]

_router = SimpleRouter()
_router.register("proposals", api.ProposalViewSet, "api-proposal")
_router.register("changes", api.ChangeViewSet, "api-change")
_router.register("label-changes", api.LabelChangeViewSet, "api-label-change")
_router.register("terms", api.TermViewSet, "api-term")
api_urlpatterns = [
    path("review/", api.Queue.as_view(), name="api-review"),
    path("review/findings/", api.UnreadQueue.as_view(), name="api-review-findings"),
    path("labels/", api.LabelDecision.as_view(), name="api-labels"),
    path("findings/", api.FindingDecision.as_view(), name="api-findings"),
    path("notes/", api.NotesDecision.as_view(), name="api-notes"),
    path("labels.csv", api.LabelExport.as_view(), name="api-label-file"),
    *groups.api_urlpatterns,
    *quality.api_urlpatterns,
    *_router.urls,
]
