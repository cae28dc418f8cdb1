"""The live page, as its tests use it."""

import itertools
from decimal import ROUND_HALF_UP, Decimal

_MARKS = map("held-{}".format, itertools.count())


def expect(target):
    from playwright.sync_api import expect

    return expect(target)


def fixed(number, digits=2):
    """Two decimals as a browser rounds them: 3.125 is 3.13, where Python's format gives 3.12."""
    return f"{Decimal(repr(number)).quantize(Decimal(10) ** -digits, ROUND_HALF_UP):,}"


def percent(share, digits=2):
    return f"{fixed(share * 100, digits)}%"


def edge(share):
    sign = "+" if share > 0 else "\u2212"
    return sign + percent(abs(share), 1)


def isolated(name):
    """A name as the page puts it in a sentence."""
    return f"\u2068{name}\u2069"


class View:
    """A browser's `page` on the board `name`, beside a client of the same server."""

    def __init__(self, page, api, name):
        self.page, self.api, self.name, self.path = page, api, name, f"/v1/boards/{name}"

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
        held, mark = [], next(_MARKS)

        def keep(request):
            held.append(request)
            self.page.evaluate("mark => document.body.classList.add(mark)", mark)

        def wait():
            expect(self.page.locator("body")).to_contain_class(mark)
            return held[0]

        self.page.route(f"**{self.path}{route}*", keep, times=1)
        return wait

    def fail(self, pattern):
        """Answer the requests that match with a 503, from now on."""
        problem = {"type": "urn:jointrank:problem:overloaded", "detail": "a queue is full"}
        self.page.route(pattern, lambda route: route.fulfill(status=503, json=problem))

    def values(self):
        return {item["id"]: item.get("value", 1) for item in self.get()["inputs"]}

    def apply(self, version):
        self.button("Apply").click()
        self.says("#change", f"stored as version {version}")

    def add(self, condition):
        self.field("Condition to add").select_option(condition)
        self.button("Add").click()
        expect(self.page.locator(".picked .name").last).to_have_text(condition)

    def add_line(self, text):
        self.field("Line to add").fill(text)
        self.field("Line to add").press("Enter")

    def price(self, legs, odds=None, **rules):
        ticket = {"legs": legs} | ({"odds": odds} if odds else {})
        body = {"board": self.name, "tickets": [ticket]} | rules
        return self.api.post("/v1/tickets", json=body).raise_for_status().json()["results"][0]

    def prices(self, result):
        """Wait until the ticket shows `result`."""
        margin = fixed(result["standard_error"] * 200)
        self.says("#ticket .figures", f"{percent(result['price'])} ±{margin}")
        self.says("#ticket .figures", f"Fair odds{fixed(result['fair_odds'])}")
        if result["edge"] is not None:
            self.says("#ticket .figures", f"Edge{edge(result['edge'])} at {fixed(result['odds'])}")

    def moves(self, selector, movers):
        """Wait until `selector` lists `movers`."""
        assert movers
        rows = [
            f"{one['condition']}{percent(one['before'], 1)} → {percent(one['after'], 1)}"
            for one in movers
        ]
        expect(self.page.locator(f"{selector} .movers li")).to_have_count(len(rows))
        self.says(f"{selector} .movers li", rows)

    def cut_names(self):
        """The names and choices that are wider or taller than the boxes that they are seen in."""
        return self.page.locator(".name, .chooser bdi").evaluate_all(
            """all => all.filter(name => {
                for (let box = name; !box.matches('.scroll, body'); box = box.parentNode) {
                    const style = getComputedStyle(box);
                    if (box.scrollWidth > box.clientWidth + 1) return true;
                    if (style.overflowY === 'hidden' && box.scrollHeight > box.clientHeight + 1)
                        return true;
                }
            }).map(name => name.textContent)"""
        )

    def spills(self):
        """The parts of the page whose content is wider than they are."""
        return self.page.locator("html, #header, .strip, .panel").evaluate_all(
            "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.id || e.tagName)"
        )

    def next_frames(self):
        self.page.evaluate(
            "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )
