from django.urls import path

from retrieval.operations import api, views

urlpatterns = [
    path("status/", views.status_page, name="status"),
    path("status/audit/", views.audit_log, name="audit-log"),
    path("status/audit.csv", views.audit_export, name="audit-export"),
    path("status/patients/", views.lookup, name="patient-lookup"),
    path("archive/<int:pk>/patient/delete/", views.delete_patient, name="patient-delete"),
]

api_urlpatterns = [
    path("status/", api.Status.as_view(), name="api-status"),
    path("patients/delete/", api.DeletePatient.as_view(), name="api-patient-delete"),
]
