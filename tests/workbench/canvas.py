"""Works the builder as a person does."""

from playwright.sync_api import expect


class Canvas:
    def __init__(self, page):
        self.page = page

    def node(self, name):
        return self.page.locator(f'.joint-element[model-id="{name}"]')

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=4)
        self.page.mouse.up()

    def add(self, method, x, y):
        """Drags a method from the palette to a point given in fractions of the canvas."""
        self.page.get_by_label("Find a method").fill(method)
        entry = self.page.locator("#entries").get_by_role("button", name=method, exact=True)
        box = self.page.locator("#canvas").bounding_box()
        self.drag(centre(entry), (box["x"] + x * box["width"], box["y"] + y * box["height"]))
        expect(self.node(method)).to_be_visible()

    def connect(self, source, target, port):
        ends = (source, ":out"), (target, port)
        self.drag(*(centre(self.node(n).locator(f'[port="{p}"] .grip')) for n, p in ends))

    def expect_wires(self, count):
        expect(self.page.locator(".joint-link")).to_have_count(count)

    def expect_ready(self):
        expect(self.page.locator("#verdict")).to_contain_text("Ready to run")

    def save_experiment(self, name):
        self.page.get_by_role("button", name="Save as experiment").click()
        self.page.get_by_role("dialog").get_by_label("Name").fill(name)
        self.page.get_by_role("dialog").get_by_role("button", name="Save").click()
        self.page.wait_for_url(f"**/networks/experiments/{name}/")


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
