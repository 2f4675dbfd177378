from django.urls import path
from django.views.generic import RedirectView

urlpatterns = [path("evaluation/<int:pk>/", RedirectView.as_view(url="/"), name="run")]
