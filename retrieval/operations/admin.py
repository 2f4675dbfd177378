"""Collections, the groups that open them, and categories on the admin site."""

import re
from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import Group
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest
from django.template.defaultfilters import pluralize

from features.errors import UserError
from features.imaging.modalities import MODALITIES
from retrieval.accounts.admin_site import AuditedAdmin, names
from retrieval.accounts.models import User
from retrieval.archive.categories import key_of, readable, tidy
from retrieval.archive.changes import changing
from retrieval.archive.encoders import check_encoder, submit_encoder
from retrieval.archive.images import delete_collection
from retrieval.archive.models import Category, Collection, Label
from retrieval.pipeline import experiments

admin.site.unregister(Group)


class ModalitiesField(forms.CharField):
    """A list that is typed as "CR, DX"."""

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> Any:
        return re.findall(r"\w+", (value or "").upper())

    def validate(self, value: Any) -> None:
        if unknown := sorted(set(value) - MODALITIES):
            raise forms.ValidationError(f"{unknown[0]} is no DICOM modality of images.")

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool((initial or []) != self.to_python(data))


class CollectionForm(forms.ModelForm):
    open = forms.BooleanField(
        label="Seen by",
        required=False,
        initial=True,
        widget=forms.RadioSelect(
            choices=[(True, "Everyone who logs in"), (False, "Only admins and these groups")]
        ),
    )
    modalities = ModalitiesField(
        required=False,
        help_text="The DICOM modalities that an import takes, such as CR, DX. "
        "Empty means all projection radiographs.",
    )
    default_experiment = forms.ChoiceField(
        required=False, help_text="How it is searched unless a user chooses otherwise."
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """A private experiment is not offered, as everyone would search with it."""
        super().__init__(*args, **kwargs)
        self.fields["groups"].help_text = "Make a group under Manage, Users, Groups."
        saved = experiments.saved_experiments(None)
        private = set(saved.filter(published=False).values_list("name", flat=True))
        usable = (e for e in experiments.visible() if not (e.obstacle or e.archive_only))
        offered = {e.name for e in usable} - private | {self.instance.default_experiment}
        choices = [(name, name or "the best that is available") for name in sorted({"", *offered})]
        self.fields["default_experiment"].choices = choices  # type: ignore[attr-defined]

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


@admin.register(Collection)
class CollectionAdmin(AuditedAdmin):
    about = "A collection is searched as one, and has its own access. An import can make a new one."
    loss = (
        "The images go for good, with their original files, labels and findings, and the queries "
        "on them. Backups keep them. An import or other job on the collection is cancelled."
    )
    form = CollectionForm
    list_display = ["name", "description", "size", "seen_by"]
    ordering = ["name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Collection]:
        return (
            super().get_queryset(request).prefetch_related("groups").annotate(size=Count("images"))
        )

    @admin.display(description="images")
    def size(self, obj: Any) -> str:
        return f"{obj.size:,}"

    def seen_by(self, obj: Collection) -> str:
        return "everyone" if obj.open else names(obj.groups.all()) or "admins only"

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

    def delete_model(self, request: HttpRequest, obj: Collection) -> None:
        delete_collection(obj)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Collection]) -> None:
        for collection in queryset:
            delete_collection(collection)


class GroupForm(forms.ModelForm):
    """The same links as on a user's page and a collection's, all in one place."""

    user_set = forms.ModelMultipleChoiceField(
        User.objects.order_by("username"),
        label="Members",
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    collections = forms.ModelMultipleChoiceField(
        Collection.objects.filter(open=False).order_by("name"),
        label="Opens",
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="Only restricted collections are listed. Restrict one under Manage, Collections.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial["user_set"] = list(self.instance.user_set.all())
            self.initial["collections"] = list(self.instance.collections.filter(open=False))


@admin.register(Group)
class GroupAdmin(AuditedAdmin):
    """Groups carry no permissions here: roles do."""

    about = "A group opens restricted collections to its members. Everyone sees the open ones."
    loss = "Members keep their accounts, but lose the collections that only such a group opened."
    form = GroupForm
    fields = ["name", "user_set", "collections"]
    list_display = ["name", "members", "opens"]
    ordering = ["name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Group]:
        return super().get_queryset(request).prefetch_related("user_set", "collections")

    def save_related(self, request: HttpRequest, form: Any, *args: Any, **kwargs: Any) -> None:
        form.instance.user_set.set(form.cleaned_data["user_set"])
        form.instance.collections.set(form.cleaned_data["collections"])

    def in_question(self, obj: Any) -> str:
        count = obj.user_set.count()
        return f"group {obj} ({count:,} member{pluralize(count)}, opens {self.opens(obj)})"

    def members(self, obj: Any) -> str:
        return names(obj.user_set.all()) or "nobody"

    def opens(self, obj: Any) -> str:
        return names(obj.collections.all()) or "no collection"


class CategoryForm(forms.ModelForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        parent: Any = self.fields["parent"]
        parent.queryset = self.instance.collection.categories.order_by("key")
        parent.label_from_instance = lambda category: readable(category, None)
        parent.label, parent.empty_label = "Below", "nothing: it is at the top"
        self.fields["text"].label, self.fields["text"].widget = "Name or code", forms.TextInput()

    def clean_text(self) -> str:
        text = tidy(self.cleaned_data["text"])
        siblings = self.instance.collection.categories.exclude(pk=self.instance.pk)
        if text != self.instance.text and siblings.filter(key=key_of(text)).exists():
            raise forms.ValidationError("This collection has such a category already.")
        return text

    def clean_parent(self) -> Category | None:
        parent: Category | None = self.cleaned_data["parent"]
        if parent and parent.pk in _subtree([self.instance]):
            raise forms.ValidationError("A category cannot be below itself.")
        return parent


@admin.register(Category)
class CategoryAdmin(AuditedAdmin):
    about = "Categories come with the images' labels. Open one to rename it or to move it."
    loss = "Everything below goes too, and images lose these labels for good. The images stay."
    form = CategoryForm
    fields = ["text", "parent"]
    list_display = ["name", "code", "collection"]
    list_select_related = ["collection"]
    ordering = ["collection", "key"]
    search_fields = ["text", "collection__name"]
    # A category may be renamed or deleted because it is a patient's name.
    unlogged = ("text", "parent")

    def describe(self, obj: Category) -> str:
        return f"category {obj.pk} of {obj.collection}"

    def name(self, obj: Category) -> str:
        return readable(obj, None)

    def code(self, obj: Category) -> str:
        return "" if obj.text == self.name(obj) else obj.text

    def in_question(self, obj: Category) -> str:
        return (
            f"category “{self.name(obj)}” of {obj.collection} ({len(set(_members(obj))):,} images)"
        )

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
