"""The status and the deletion of patients in the API."""

from typing import Any

from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from retrieval.accounts.roles import IsAdmin
from retrieval.archive.erasure import erase_patient
from retrieval.operations.clearing import submit_due
from retrieval.operations.patients import UnknownPatient, find_patient
from retrieval.operations.status import status


class PatientSerializer(serializers.Serializer[Any]):
    patient_id = serializers.CharField(required=False)
    issuer = serializers.CharField(required=False, allow_blank=True)
    image = serializers.IntegerField(required=False, help_text="Instead: one of their images.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if ("patient_id" in attrs) == ("image" in attrs):
            raise serializers.ValidationError("Give either patient_id or image.")
        return attrs


class DeletePatient(APIView):
    permission_classes = [IsAdmin]

    @extend_schema(
        request=PatientSerializer,
        responses=inline_serializer(
            "Deleted", {"images": serializers.ListField(child=serializers.IntegerField())}
        ),
    )
    def post(self, request: Request) -> Response:
        """Delete a patient's images from all collections for good."""
        given = PatientSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        try:
            deleted = erase_patient(find_patient(**given.validated_data), request)
        except UnknownPatient as error:
            raise NotFound(str(error)) from None
        submit_due()
        return Response({"images": deleted})


class Status(APIView):
    permission_classes = [IsAdmin]

    @extend_schema(responses=dict)
    def get(self, request: Request) -> Response:
        """`ok`, the `parts` of the installation, and its `collections`."""
        return Response(status())
