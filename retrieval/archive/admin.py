"""Collections and categories on the admin site."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import ManyToManyField, Q, QuerySet
from django.http import HttpRequest

from features.errors import UserError
from retrieval.accounts.admin_site import AuditedAdmin
from retrieval.archive.categories import key_of, tidy
from retrieval.archive.changes import changing
from retrieval.archive.encoders import check_encoder, submit_encoder
from retrieval.archive.images import delete_collection
from retrieval.archive.models import Category, Collection, Image, Label


class CollectionForm(forms.ModelForm):
    open = forms.BooleanField(
        label="Seen by",
        required=False,
        initial=True,
        widget=forms.RadioSelect(
            choices=[(True, "Everyone who logs in"), (False, "Only admins and these groups")]
        ),
    )

    def clean(self) -> None:
        """An open collection has no groups, which would only look like a restriction."""
        super().clean()
        if not self.cleaned_data.get("open") or not self.cleaned_data.get("groups"):
            return
        if self.instance.open or "groups" in self.changed_data:
            self.add_error("open", "Choose either everyone or groups, not both.")
        else:
            self.cleaned_data["groups"] = []

    def clean_encoder(self) -> str:
        name: str = self.cleaned_data["encoder"]
        if name and "encoder" in self.changed_data:
            try:
                check_encoder(name, self.cleaned_data.get("default_experiment", ""))
            except UserError as error:
                raise forms.ValidationError(str(error)) from None
        return name

    def clean_modalities(self) -> list[str]:
        given = self.cleaned_data["modalities"] or []
        if not isinstance(given, list) or not all(isinstance(entry, str) for entry in given):
            raise forms.ValidationError('Give a list, such as ["CR", "DX"].')
        return [entry.strip().upper() for entry in given]


@admin.register(Collection)
class CollectionAdmin(AuditedAdmin):
    form = CollectionForm
    list_display = ["name", "description", "seen_by", "synthetic"]
    formfield_overrides = {ManyToManyField: {"widget": forms.CheckboxSelectMultiple}}

    def get_queryset(self, request: HttpRequest) -> QuerySet[Collection]:
        return super().get_queryset(request).prefetch_related("groups")

    def seen_by(self, obj: Collection) -> str:
        groups = sorted(group.name for group in obj.groups.all())
        return "everyone" if obj.open else ", ".join(groups) or "admins only"

    def describe(self, obj: Collection) -> str:
        return f"collection {obj} ({obj.images.count():,} images)"

    def save_model(self, request: HttpRequest, obj: Collection, form: Any, change: bool) -> None:
        # Saving every field would put back the revision from before a running import's last batch.
        edited = [name for name in form.changed_data if name != "groups"]
        obj.save(update_fields=edited if change else None)
        if obj.encoder and "encoder" in edited:
            submit_encoder(obj.encoder, request.user)  # type: ignore[arg-type]
            note = "is being downloaded. Jobs shows its progress, and searches go on meanwhile."
            self.message_user(request, f"{obj.encoder} {note}")

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Gives counts only, because Django would list every feature of every image."""
        images = Image.objects.filter(collection__in=list(objs)).count()
        return list(map(str, objs)), {"collections": len(objs), "images": images}, set(), []

    def delete_model(self, request: HttpRequest, obj: Collection) -> None:
        delete_collection(obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Collection]) -> None:
        for collection in queryset:
            delete_collection(collection)


class CategoryForm(forms.ModelForm):
    def clean_text(self) -> str:
        text = tidy(self.cleaned_data["text"])
        siblings = self.instance.collection.categories.exclude(pk=self.instance.pk)
        if text != self.instance.text and siblings.filter(key=key_of(text)).exists():
            raise forms.ValidationError("This collection has such a category already.")
        return text

    def clean_parent(self) -> Category | None:
        parent: Category | None = self.cleaned_data["parent"]
        if parent and parent.collection_id != self.instance.collection_id:
            raise forms.ValidationError("The parent must be in the same collection.")
        if parent and parent.pk in _subtree([self.instance]):
            raise forms.ValidationError("A category cannot be below itself.")
        return parent


@admin.register(Category)
class CategoryAdmin(AuditedAdmin):
    """Categories come with labels. Here they are renamed, moved and deleted."""

    form = CategoryForm
    fields = ["collection", "text", "parent"]
    readonly_fields = ["collection"]
    list_display = ["text", "parent", "collection"]
    list_select_related = ["parent", "collection"]
    list_filter = ["collection"]
    ordering = ["collection", "key"]
    search_fields = ["text"]
    autocomplete_fields = ["parent"]
    # A category may be renamed or deleted because it is a patient's name.
    unlogged = ("text", "parent")

    def describe(self, obj: Category) -> str:
        return f"category {obj.pk} of {obj.collection}"

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Category, form: Any, change: bool) -> None:
        with changing(obj.collection) as touched:
            touched.update(_members(obj))
            if "text" in form.changed_data:
                obj.key = key_of(obj.text)
            obj.save()

    def delete_model(self, request: HttpRequest, obj: Category) -> None:
        with changing(obj.collection) as touched:
            touched.update(_members(obj))
            obj.delete()

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Category]) -> None:
        for category in queryset:
            self.delete_model(request, category)


def _subtree(categories: Iterable[Category]) -> set[int]:
    level = list(categories)
    if not level:
        return set()
    return {c.pk for c in level} | _subtree(Category.objects.filter(parent__in=level))


def _members(category: Category) -> Iterable[int]:
    nodes = _subtree([category])
    labels = Label.objects.filter(Q(category__in=nodes) | Q(category__meaning__in=nodes))
    return labels.values_list("image", flat=True)
