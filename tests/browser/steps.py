"""What a visitor does."""

ATTACK_MS = 90_000


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).click()


def choose(tab, label, option):
    tab.get_by_label(label, exact=True).click()
    tab.page.get_by_role("option", name=option).first.click()


def upload(tab, path):
    tab.get_by_label("Remove Image").click()
    tab.locator("[id$=-image] input[type=file]").set_input_files(path)


def download(tab, name, folder):
    with tab.page.expect_download() as started:
        tab.get_by_text(name, exact=True).click()
    started.value.save_as(folder / started.value.suggested_filename)
    return folder / started.value.suggested_filename


def code(tab, number):
    return tab.locator(".wb-code pre").nth(number).text_content()


def switch(page, *tabs):
    for tab in tabs:
        page.get_by_role("tab", name=tab, exact=True).click()
    panel = {
        "Webcam": "live",
        "Train": "patch",
        "Test": "evaluate",
        "Video file": "video",
        "Studies": "sweep",
        "Transfer": "transfer",
        "Label only": "query",
    }.get(tab, tab.lower())
    return page.locator(f"#{panel}-tab")
