"""The app in Chromium. A package, so that Playwright's event loop and the servers end before other tests begin."""
