"""Opens every page with data in it, and has axe-core judge it in both themes."""

from axe_playwright_python.base import AXE_SCRIPT
from django.urls import reverse

from retrieval.accounts import first_admin
from tests.browser import log_in
from tests.web.furnishing import furnish, other_pages

#: Closed tools are opened first. Only contrast can differ in the other theme.
JUDGE = """async () => {
  const loaded = async () => {
    while (document.querySelector(".htmx-request")) await new Promise(requestAnimationFrame);
  };
  await loaded();
  for (const tool of document.querySelectorAll("details")) { tool.name = ""; tool.open = true; }
  await new Promise((resolve) => setTimeout(resolve)); // A tool fetches its panel once it is open.
  await loaded();
  const found = [], serious = ["serious", "critical"];
  for (const [theme, runOnly] of [["dark"], ["light", ["color-contrast"]]]) {
    document.documentElement.dataset.theme = theme;
    document.getAnimations().filter((a) => a instanceof CSSTransition).forEach((a) => a.finish());
    const resultTypes = ["violations", "incomplete"];
    const { violations, incomplete } = await axe.run({ runOnly, resultTypes, preload: false });
    for (const { id, nodes } of violations.filter(({ impact }) => serious.includes(impact)))
      found.push(`${theme} ${id} ${nodes.map((n) => n.target)}: ${nodes[0].failureSummary}`);
    // Text in the very colour of its background counts as hidden on purpose, and is no violation.
    for (const { any, target } of incomplete.flatMap(({ nodes }) => nodes))
      if (any[0]?.data?.messageKey === "equalRatio") found.push(`${theme} invisible ${target}`);
  }
  return found;
}"""


def test_no_page_has_a_serious_violation(
    tiny_encoder,
    page,
    live_server,
    as_user,
    admin,
    tmp_path,
    monkeypatch,
):
    monkeypatch.setattr("features.evaluation.evaluator.FOLDS", 2)

    def judged(url):
        assert page.goto(live_server.url + url).ok, url
        return [f"{url}: {violation}" for violation in page.evaluate(JUDGE)]

    client = as_user(admin)
    named = furnish(client, admin, tmp_path)
    page.add_init_script(AXE_SCRIPT)
    log_in(page, live_server.url, admin)
    urls = [*named.values(), *other_pages(client, named), reverse("api-docs")]
    found = [violation for url in urls for violation in judged(url)]
    admin.set_unusable_password()
    admin.save()
    found += judged(first_admin.link()) + judged(reverse("login"))
    assert not found, "\n".join(found)
