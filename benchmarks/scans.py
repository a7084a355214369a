"""Writes tasks on scanned pages that are as long and as dense as real ones.

python -m benchmarks.scans FOLDER [--items 150] [--seed 0] [TASK ...]
strategy-search search --task FOLDER/tills --config local

`tills` asks for a record, `till-questions` for one of its fields at a time, and `forms` for the entry that a question
names. `choose` was developed on seed 0.
"""

import argparse
import datetime
import json
import random
import textwrap
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from benchmarks.documents import GOODS, NAMES, TOTALS, TRADES, font
from benchmarks.photos import clouds

SYLLABLES = ("ka", "lu", "mor", "ten", "ba", "ri", "sol", "dan", "pe", "vi", "hal", "om", "qui", "ze", "lin", "ja")
DATES = ("%d/%m/%Y", "%d-%m-%y", "%d %b %Y", "%Y-%m-%d", "%d/%m/%y", "%d.%m.%Y")
SMALL_PRINT = "Goods sold may be exchanged within 7 days with this receipt. Prices include 6% tax. Please come again."
QUESTIONS = {
    "company": "Which company issued it?",
    "date": "When was it issued?",
    "address": "What is the seller's address?",
    "total": "How much was due in all?",
}
LABELS = {
    "name": ("Prepared by", "Approved by", "Contact", "Recipient", "Supervisor", "Vendor", "Inspector", "Applicant"),
    "date": ("Date received", "Date sent", "Due date", "Effective date", "Review date", "Shipped on", "Valid until"),
    "code": ("Project number", "Order number", "Account code", "Batch", "Reference", "Case number", "Serial"),
    "sum": ("Total cost", "Budget", "Freight", "Deposit", "Unit price", "Balance", "Quantity ordered", "Net weight"),
}


def name(rng):
    return "".join(rng.choices(SYLLABLES, k=rng.randint(2, 3))).title()


def day(rng):
    return datetime.date(2016, 1, 1) + datetime.timedelta(rng.randrange(3000))


def scanned(page, rng):
    """Faded in patches, a little turned, and with dirt."""
    noise = np.random.default_rng(rng.randrange(2**32))
    turned = page.rotate(rng.uniform(-1.5, 1.5), Image.Resampling.BICUBIC, fillcolor=255)
    ink = 255 - np.asarray(turned.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.1))), np.float32)
    fading = rng.uniform(0.45, 0.9) + 0.17 * clouds(noise, ink.shape, 5, 200) + 0.25 * clouds(noise, ink.shape, 2)
    dirt = 120 * (clouds(noise, ink.shape, 3) > 3.1) + noise.normal(0, 5, ink.shape)
    return Image.fromarray((245 - ink * fading.clip(0, 1) - dirt).clip(0, 255).astype(np.uint8))


def till(rng):
    """A few shops give most receipts, and each has a layout of its own."""
    shop = random.Random(f"shop {int(400 ** rng.random())}")
    company = f"{name(shop)} {shop.choice(NAMES)} {shop.choice(TRADES)}".upper()
    street = f"No {shop.randint(1, 99)}, {name(shop)} {shop.randint(1, 30)}/{shop.randint(1, 9)}, {name(shop)} Park,"
    address = f"{street} {shop.randint(10000, 99999)} {name(shop)} {name(shop)}, {name(shop)}.".upper()
    date, stamp = day(rng).strftime(shop.choice(DATES)), f"{rng.randint(8, 21):02}:{rng.randrange(60):02}"
    rows = [*[(name(shop), None)] * (shop.random() < 0.3), (company, None), (f"({shop.randint(10**5, 10**6)}-K)", None)]
    rows += [(line, None) for line in textwrap.wrap(address, shop.randint(24, 38))]
    rows += [(f"Tel: 03-{shop.randint(10**7, 10**8)}", None), (f"Tax ID: 00{shop.randint(10**9, 10**10)}", None)]
    when = (f"{shop.choice(['Date: ', 'Date : ', ''])}{date} {stamp}", f"Till {rng.randint(1, 9)}")
    body, total = [("TAX INVOICE", None), (f"Doc No: CS{rng.randint(10**6, 10**7)}", f"Cashier: {name(rng)}")], 0
    for _ in range(rng.choice([1, 2, 3, 5, 8, 14])):
        count, price = rng.randint(1, 4), rng.randint(50, 3000) / 100
        body += [(f"{rng.randint(10**11, 10**12)} {rng.choice(GOODS)} {name(rng)}", "")]
        body += [(f"    {count} x {price:.2f}", f"{count * price:.2f} SR")]
        total += count * price
    due, sign = round(total * 20) / 20, shop.choice(["", "", "$", "RM "])
    paid = rng.choice([due, 50 * (1 + due // 50)])
    sums = [("Total excl. tax", total / 1.06), ("Tax 6%", total - total / 1.06), ("Total incl. tax", total)]
    sums += [("Rounding", due - total), (shop.choice(TOTALS), due), ("Cash", paid), ("Change", paid - due)]
    body += [(label, f"{sign}{amount:.2f}") for label, amount in sums]
    body += [("Tax summary   Amount", "Tax"), (f"SR 6%         {total / 1.06:.2f}", f"{total - total / 1.06:.2f}")]
    rows += shop.choice([[when, *body], [*body, when]]) + [(line, None) for line in textwrap.wrap(SMALL_PRINT, 40)]

    face, step = font(shop.randint(19, 23), shop), shop.randint(28, 36)
    pen = ImageDraw.Draw(page := Image.new("L", (640, 120 + step * len(rows)), 255))
    for row, (left, right) in enumerate(rows):
        pen.text((320 if right is None else 30, 60 + row * step), left, 0, face, "ma" if right is None else "la")
        pen.text((610, 60 + row * step), right or "", 0, face, "ra")
    return scanned(page, rng), {"company": company, "date": date, "address": address, "total": f"{due:.2f}"}


def tills(rng):
    page, record = till(rng)
    return page, [("Give the receipt's company, date, address and total.", json.dumps(record))]


def till_questions(rng):
    page, record = till(rng)
    return page, [(QUESTIONS[field], record[field]) for field in rng.sample(list(QUESTIONS), 2)]


def forms(rng):
    """Entries stand beside their labels or under them, in two columns, with prose below."""
    values = {
        "name": lambda: " ".join(name(rng) for _ in range(rng.randint(1, 3))),
        "date": lambda: day(rng).strftime(rng.choice(DATES)),
        "code": lambda: f"{rng.choice(SYLLABLES).upper()}-{rng.randint(10, 10**5)}",
        "sum": lambda: f"{rng.uniform(1, 9000):,.2f}",
    }
    labelled = [(label, kind) for kind, labels in LABELS.items() for label in labels]
    entries = [(label, values[kind]()) for label, kind in rng.sample(labelled, rng.randint(8, 16))]
    pen, is_under = ImageDraw.Draw(page := Image.new("L", (1100, 1400), 255)), rng.random() < 0.4
    printed, typed = font(18, rng, ["DejaVuSans-Bold", "DejaVuSerif"]), font(19, rng)
    pen.text((550, 50), f"{rng.choice(NAMES)} {rng.choice(TRADES)}", 0, font(30, rng), "ma")
    for at, (label, value) in enumerate(entries):
        left, top, label = 50 + 520 * (at % 2), 140 + 75 * (at // 2), label.upper() if is_under else f"{label}:"
        pen.text((left, top), label, 0, printed)
        pen.text((left, top + 28) if is_under else (left + printed.getlength(label) + 25, top), value, 0, typed)
    prose = " ".join(
        rng.choice([name(rng).lower(), rng.choice(SMALL_PRINT.split())]) for _ in range(rng.randint(40, 330))
    )
    pen.multiline_text((50, 780), textwrap.fill(prose, 100), 0, font(16, rng), spacing=7)
    wordings = ("What is the {}?", "What does the form give for '{}'?", "Read the {} from this page.")
    asked = rng.sample(entries, 3)
    return scanned(page, rng), [(rng.choice(wordings).format(label.lower()), value) for label, value in asked]


TASKS = {"tills": tills, "till-questions": till_questions, "forms": forms}


def write(folder, task, pages, seed):
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "items.jsonl").open("w") as file:
        for at in range(pages):
            page, asked = TASKS[task](random.Random(f"{seed} {at}"))
            page.save(folder / f"{at}.jpg", quality=80)
            for question, answer in asked:
                print(json.dumps({"image": f"{at}.jpg", "question": question, "answer": answer}), file=file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("--items", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_intermixed_args()
    for task in given.tasks or TASKS:
        write(given.folder / task, task, given.items, given.seed)
