from django.urls import path

from retrieval.review.groups import api, views

urlpatterns = [
    path("review/groups/", views.groups, name="review-groups"),
    path("review/groups/one/", views.group, name="review-group"),
]

api_urlpatterns = [
    path("groups/", api.Groups.as_view(), name="api-groups"),
    path("groups/name/", api.NameGroup.as_view(), name="api-group-name"),
    path("groups/hold/", api.HoldGroup.as_view(), name="api-group-hold"),
    path("groups/delete/", api.DeleteGroup.as_view(), name="api-group-delete"),
]
