"""Makes every part of a cluster fail, in a seeded order, while jobs run through it."""
