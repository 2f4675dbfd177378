"""What the API of the builder and the feature browser takes and gives."""

from typing import Any

from django.urls import reverse
from rest_framework import serializers

from features.engine.network import Network
from retrieval.archive.models import Collection
from retrieval.core.parsers import NameField
from retrieval.pipeline import models
from retrieval.pipeline.experiments import read_network, visible_networks
from retrieval.workbench.sheets.base import Relative

Serializer = serializers.Serializer[Any]


class PortSerializer(Serializer):
    name = serializers.CharField()
    type = serializers.CharField()
    parent = serializers.CharField(allow_null=True)  # type: ignore[assignment]
    gather = serializers.CharField(help_text="Whose values: `one`, `references` or `sample`.")
    optional = serializers.BooleanField()
    implied = serializers.CharField(allow_null=True, help_text="Its source unless connected.")
    when = serializers.CharField(allow_null=True, help_text="The setting under which it is read.")


class ParameterSerializer(Serializer):
    name = serializers.CharField()
    type = serializers.CharField()
    default = serializers.JSONField()
    choices = serializers.ListField()
    low = serializers.FloatField(allow_null=True)
    high = serializers.FloatField(allow_null=True)


class MethodSerializer(Serializer):
    name = serializers.CharField()
    version = serializers.IntegerField()
    group = serializers.CharField()
    description = serializers.CharField()
    inputs = PortSerializer(many=True)
    output = PortSerializer()
    parameters = ParameterSerializer(many=True)


class FeatureTypeSerializer(Serializer):
    name = serializers.CharField()
    parent = serializers.CharField(allow_null=True)  # type: ignore[assignment]
    description = serializers.CharField()


class DefinitionSerializer(Serializer):
    definition = serializers.JSONField(help_text="`nodes`, `outputs` and a `description`.")

    def validate_definition(self, data: Any) -> Network:
        return read_network(data)


class PreviewSerializer(DefinitionSerializer):
    node = serializers.CharField()
    image = serializers.IntegerField(min_value=0, max_value=2**62)


class ExportSerializer(DefinitionSerializer):
    name = serializers.CharField()
    layout = serializers.JSONField(default=dict)
    as_experiment = serializers.BooleanField()


class FaultSerializer(Serializer):
    node = serializers.CharField(allow_null=True)
    reason = serializers.CharField()


class CheckSerializer(Serializer):
    faults = FaultSerializer(many=True)
    unused = serializers.ListField(child=serializers.CharField(), help_text="They reach no sink.")


class NetworkSerializer(DefinitionSerializer):
    id = serializers.IntegerField(read_only=True)
    name = serializers.CharField()
    version = serializers.IntegerField(read_only=True)
    author = serializers.CharField(read_only=True, allow_null=True)
    layout = serializers.JSONField(default=dict)
    created = serializers.DateTimeField(read_only=True)
    page = serializers.CharField(source="get_absolute_url", read_only=True)


class VisibleNetwork(serializers.PrimaryKeyRelatedField[models.Network]):
    def get_queryset(self) -> Any:
        return visible_networks(self.context["request"])


class ExperimentSerializer(Serializer):
    name = serializers.CharField(read_only=True)
    description = serializers.CharField(default="", allow_blank=True)
    network = VisibleNetwork(
        pk_field=serializers.IntegerField(), help_text="Null for a built-in experiment."
    )
    settings = serializers.DictField(default=dict, help_text="By `node.parameter`.")
    author = serializers.CharField(read_only=True, allow_null=True)
    built_in = serializers.BooleanField(read_only=True)
    published = serializers.BooleanField(read_only=True)
    default_for = serializers.ListField(child=serializers.CharField(), read_only=True)
    seen = serializers.CharField(read_only=True, help_text="Its version.")


class StatedVersionSerializer(Serializer):
    seen = serializers.CharField(
        required=False,
        allow_blank=True,
        help_text="The experiment's `seen`, or blank for a new one. Any other version gives 409.",
    )


class SavedExperimentSerializer(StatedVersionSerializer):
    description = serializers.CharField(default="", allow_blank=True)
    network = VisibleNetwork(
        pk_field=serializers.IntegerField(), required=False, help_text="A stored version."
    )
    definition = serializers.JSONField(
        required=False, help_text="Instead of `network`. It becomes a version of this name."
    )
    layout = serializers.JSONField(default=dict)
    settings = serializers.DictField(default=dict, help_text="By `node.parameter`.")

    def validate(self, given: dict[str, Any]) -> dict[str, Any]:
        if ("network" in given) == ("definition" in given):
            raise serializers.ValidationError({"network": "Give either this or a definition."})
        if "definition" in given:
            given["network"] = read_network(given.pop("definition"))
        return given


class PublicationSerializer(StatedVersionSerializer):
    published = serializers.BooleanField()


class DefaultSerializer(StatedVersionSerializer):
    collection = NameField("name", queryset=Collection.objects.all())


class XmlImportSerializer(Serializer):
    file = serializers.FileField()
    name = serializers.CharField(default="", allow_blank=True, help_text="Instead of the file's.")


class ImportedSerializer(Serializer):
    kind = serializers.CharField(source="_meta.model_name", help_text="`network` or `experiment`.")
    name = serializers.CharField()
    page = serializers.CharField(source="get_absolute_url")


class ContextChoiceSerializer(Serializer):
    key = serializers.CharField()
    name = serializers.CharField()
    type = serializers.CharField()
    current = serializers.BooleanField(help_text="Whether the experiment uses it.")


class ContextSerializer(Serializer):
    key = serializers.CharField()
    name = serializers.CharField()
    type = serializers.CharField()
    method = serializers.CharField()
    version = serializers.IntegerField()
    parameters = serializers.DictField(source="settings")
    inputs = serializers.SerializerMethodField(help_text="The key of each port's context.")

    def get_inputs(self, context: Any) -> dict[str, str]:
        return {port: source.key for port, source in context.inputs.items()}


class RelativeSerializer(Serializer):
    port = serializers.CharField()
    key = serializers.CharField(source="context.key")
    name = serializers.CharField(source="context.name")
    url = serializers.SerializerMethodField(help_text="Its own entry in this API, if it has one.")

    def get_url(self, entry: Relative) -> str | None:
        pages, api = reverse("feature-browser"), reverse("api-contexts").removesuffix("contexts/")
        return api + entry.url.removeprefix(pages) if entry.url.startswith(pages) else None


class FeatureSerializer(Serializer):
    id = serializers.IntegerField(allow_null=True, help_text="Null unless it is stored.")
    subject = serializers.CharField()
    context = ContextSerializer()  # type: ignore[assignment]
    created = serializers.DateTimeField(allow_null=True)
    problem = serializers.CharField(help_text="Why its value cannot be had, or empty.")
    facts = serializers.DictField(source="view.facts")
    downloads = serializers.DictField(help_text="URLs by file name.")
    inputs = RelativeSerializer(many=True)
    derived = RelativeSerializer(many=True)
    lineage = ContextSerializer(source="contexts", many=True)


class RunRequestSerializer(Serializer):
    experiment = serializers.CharField()
    collection = serializers.CharField(default="")
