"""The pages, as a browser without scripts uses them."""

from html.parser import HTMLParser
from urllib.parse import urljoin

import httpx

from tests.support.api import PASSWORD


class Page(HTMLParser):
    """`text` is what a person reads, with single spaces. `elements` are the tags, with their attributes."""

    def __init__(self, response):
        super().__init__()
        self.status, self.headers, self.html = response.status_code, response.headers, response.text
        self.path = response.url.raw_path.decode()
        self.is_html = response.headers.get("content-type", "").startswith("text/html")
        self.elements, self._words = [], []
        self.feed(self.html if self.is_html else "")
        self.text = " ".join(self._words)
        self.links = [urljoin(self.path, each["href"]) for each in self.all("a") if "href" in each]

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]

    @property
    def csrf(self):
        return next(each["content"] for each in self.all("meta") if each.get("name") == "csrf")

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self._words += data.split()


class Visitor:
    def __init__(self, platform=None, http=None):
        """Of a `platform`, or with a client of its own."""
        self.http = http or httpx.AsyncClient(transport=platform.transport, base_url=platform.http.base_url)
        self.csrf = ""

    async def open(self, path):
        return Page(await self.http.get(path, follow_redirects=True))

    async def submit(self, path, files=None, **fields):
        """Sends a form with its CSRF token, and follows the answer to a page."""
        token = {"csrf": self.csrf}
        fields, query = (fields, token) if files else (token | fields, None)
        return Page(await self.http.post(path, data=fields, files=files, params=query, follow_redirects=True))

    async def sign_in(self, email, password=PASSWORD, **fields):
        """Returns the form's own answer."""
        fields |= {"email": email, "password": password, "csrf": (await self.open("/login")).csrf}
        return await self.http.post("/login", data=fields)

    async def crawl(self):
        """Everything that links lead to from the start page, by address."""
        pages, waiting = {}, ["/"]
        while waiting:
            if (path := waiting.pop().partition("#")[0]) not in pages:
                pages[path] = await self.open(path)
                waiting += [link for link in pages[path].links if link.startswith("/")]
        return pages


async def signed_in(platform, person):
    visitor = Visitor(platform)
    assert (await visitor.sign_in(person.email)).is_redirect
    visitor.csrf = (await visitor.open("/settings/account")).csrf
    return visitor
