"""The login forms of the four sites that have accounts, which are also the ones tasks change."""

from typing import TYPE_CHECKING, Any, NamedTuple

from envlab.core.credentials import Mask
from envlab.core.errors import BenchmarkError, InputError

from ..browser.syntax import Refused
from .sites import Site

if TYPE_CHECKING:
    from ..browser.chromium import Browser


class Form(NamedTuple):
    path: str
    username: str  # the field's label
    button: str
    exact: bool = False  # the labels are parts of others on the page


FORMS = {
    "gitlab": Form("/users/sign_in", "Username or email", "Sign in"),
    "reddit": Form("/login", "Username", "Log in"),
    "shopping": Form("/customer/account/login/", "Email", "Sign In", exact=True),
    "shopping_admin": Form("", "Username", "Sign in"),
}


def log_in(browser: "Browser", sites: list[Site], mask: Mask) -> Any:
    """Log in and return the cookies. The visit is not recorded, since it holds a password."""
    if not sites:
        return None
    browser.visit(["about:blank"])
    page = browser.page
    for site in sites:
        form, (username, password) = FORMS[site.name], site.login()
        try:
            with browser.acting():  # Playwright's own errors quote what was typed
                page.goto(site.url + form.path)
                if not site.holds(page.url):
                    raise Refused("Its login page leads to another host, which gets no password.")
                page.get_by_label(form.username, exact=form.exact).fill(username)
                page.get_by_label("Password", exact=form.exact).fill(password)
                with page.expect_navigation():
                    page.get_by_role("button", name=form.button).click(no_wait_after=True)
        except Refused as refusal:
            said = mask.in_error(str(refusal))
            raise BenchmarkError(f"Cannot log in to {site.name}. {said}") from None
        if page.locator("input[type=password]:visible").count():
            raise InputError(
                f"{site.name} refused the login of {username!r}. "
                f"Check username and password_env in [benchmark.options.sites.{site.name}]."
            )
    return browser.context.storage_state()
