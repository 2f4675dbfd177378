from django.urls import path

from retrieval.cases import api, views
from retrieval.cases.cohorts import urls as cohorts

urlpatterns = [
    path("archive/", views.browse, name="archive"),
    path("archive/selection/", views.change, name="selection"),
    path("archive/selection/delete/", views.delete, name="selection-delete"),
    path("archive/selection/undo/", views.undo, name="selection-undo"),
    *cohorts.urlpatterns,
]

api_urlpatterns = [
    path("find/", api.Find.as_view(), name="api-find"),
    path("selection/labels/", api.SelectionLabels.as_view(), name="api-selection-labels"),
    path("selection/findings/", api.SelectionFindings.as_view(), name="api-selection-findings"),
    path("selection/collect/", api.Collect.as_view(), name="api-selection-collect"),
    path("selection/delete/", api.Delete.as_view(), name="api-selection-delete"),
    *cohorts.api_urlpatterns,
]
