"""The status and the deletion of patients in the API."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from retrieval.accounts.roles import IsAdmin
from retrieval.core.requests import validated
from retrieval.operations.jobs import submit_due
from retrieval.operations.patients import UnclearPatient, find_patients
from retrieval.operations.status import status


class PatientSerializer(serializers.Serializer[Any]):
    patient_id = serializers.CharField(required=False)
    issuer = serializers.CharField(required=False, allow_blank=True, help_text="Blank for none.")
    all_issuers = serializers.BooleanField(required=False, help_text="Everyone with this id.")
    image = serializers.IntegerField(required=False, help_text="Instead: one of their images.")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if ("patient_id" in attrs) == ("image" in attrs):
            raise serializers.ValidationError("Give either patient_id or image.")
        return attrs


class MatchSerializer(serializers.Serializer[Any]):
    issuer = serializers.CharField(allow_null=True, help_text="Null for a label file's own id.")
    collections = serializers.ListField(child=serializers.CharField())
    images = serializers.ListField(child=serializers.IntegerField())


class DeletedSerializer(serializers.Serializer[Any]):
    images = serializers.ListField(child=serializers.IntegerField())
    others = MatchSerializer(many=True, required=False, help_text="Remaining, with the same id.")
    copies = serializers.ListField(
        child=serializers.IntegerField(),
        required=False,
        help_text="Remaining copies whose headers name another patient.",
    )


class UnclearPatientSerializer(serializers.Serializer[Any]):
    detail = serializers.CharField()
    patients = MatchSerializer(many=True)


class DeletePatient(APIView):
    permission_classes = [IsAdmin]

    @extend_schema(
        request=PatientSerializer, responses={200: DeletedSerializer, 409: UnclearPatientSerializer}
    )
    def post(self, request: Request) -> Response:
        """Delete a patient's images from all collections for good."""
        try:
            choice = find_patients(request, **validated(PatientSerializer, request.data))
        except UnclearPatient as error:
            patients = [match.as_json() for match in error.matches]
            return Response({"detail": f"{error} Nothing was deleted.", "patients": patients}, 409)
        erased = choice.erase(request)
        submit_due()
        return Response(erased.as_json())


class Status(APIView):
    permission_classes = [IsAdmin]

    @extend_schema(responses=dict)
    def get(self, request: Request) -> Response:
        """`ok`, the installation's `parts`, its `collections`, and its last `backup` or null."""
        return Response(status())
