"""The live page, as its tests use it."""

from decimal import ROUND_HALF_UP, Decimal


def expect(target):
    from playwright.sync_api import expect

    return expect(target)


def fixed(number):
    """Two decimals as a browser rounds them: 3.125 is 3.13, where Python's format gives 3.12."""
    return f"{Decimal(repr(number)).quantize(Decimal('0.01'), ROUND_HALF_UP):,}"


def percent(share):
    return f"{fixed(share * 100)}%"


class View:
    """A browser's `page` on the board `name`, beside a client of the same server."""

    def __init__(self, page, api, name):
        self.page, self.api, self.path = page, api, f"/v1/boards/{name}"

    def get(self, route="", **params):
        return self.api.get(self.path + route, params=params).raise_for_status().json()

    def post(self, route, **body):
        return self.api.post(self.path + route, json=body).raise_for_status().json()

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def says(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)

    def warns(self, selector, reply):
        self.says(selector, reply["warnings"][0].replace("`", ""))

    def shows(self, answer, *, what_if=False):
        """Wait until the ranking is `answer`, with the right label."""
        expect(self.page.locator("#hash")).to_have_attribute("title", answer["hash"])
        label = f"{'What-if on ' if what_if else ''}v{answer['version']}"
        expect(self.page.locator("#ranking .basis")).to_have_text(label)
        rows = self.page.locator("#ranking tbody tr").evaluate_all(
            "rows => rows.map(row => [...row.querySelectorAll('.name')].map(n => n.textContent))"
        )
        assert rows == [result["conditions"] for result in answer["results"]]

    def hold(self, route):
        """Keep back the next request to `route`. Gives a function that waits for it."""
        held = []

        def keep(request):
            held.append(request)
            self.page.evaluate("document.body.dataset.held = 'yes'")

        def wait():
            expect(self.page.locator("body")).to_have_attribute("data-held", "yes")
            return held[0]

        self.page.route(f"**{self.path}{route}?*", keep, times=1)
        return wait

    def spills(self):
        """The parts of the page whose content is wider than they are."""
        return self.page.locator("html, #header, .strip, .panel").evaluate_all(
            "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.id || e.tagName)"
        )

    def next_frames(self):
        self.page.evaluate(
            "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )
