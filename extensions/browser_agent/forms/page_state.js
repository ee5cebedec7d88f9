// Reads what a page says about a form: its messages, and whether it asks for a sign-in. See PageState.
([selectors, oldLines]) => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const isVisible = (element) => element.checkVisibility({ visibilityProperty: true });
  const linesOf = (element) =>
    (element?.innerText ?? "")
      .split("\n")
      .map((line) => line.replace(/\s+/g, " ").trim())
      .filter((line) => /\p{L}/u.test(line));

  // An ordinary sign-in form has one password and one user name at most. Its parts get a mark, for sign_in.py.
  function markSignInForm() {
    all("[data-sign-in]").forEach((element) => element.removeAttribute("data-sign-in"));
    const passwords = all("input[type=password]").filter(isVisible);
    const isNew = (password) => password.autocomplete === "new-password";
    for (const password of passwords.sort((a, b) => isNew(a) - isNew(b))) {
      const controls = all("input, textarea, button").filter((control) => control.form === password.form);
      const typed = controls
        .filter((control) => control !== password && isVisible(control))
        .filter((control) => /^(text|textarea|email|tel|number|password)$/.test(control.type));
      if (typed.length > 1 || /password|textarea/.test(typed[0]?.type)) continue;
      const button =
        controls.find((control) => password.form && /submit|image/.test(control.type)) ??
        controls.find((one) => one.matches("button") && /(sign|log) ?(in|on)/i.test(one.innerText));
      for (const [role, element] of Object.entries({ password, user: typed[0], button }))
        element?.setAttribute("data-sign-in", role);
      return true;
    }
    return false;
  }
  const hasSignInForm = markSignInForm();

  const fields = new Map(); // from element to name
  for (const [name, selector] of Object.entries(selectors)) {
    if (!CSS.supports(`selector(${selector})`)) continue; // it is in Playwright's own syntax
    const element = document.querySelector(selector);
    if (element && !element.hasAttribute("data-sign-in")) fields.set(element, name);
  }
  const CONTROLS = "input:not([type=hidden]), select, textarea";

  // A class name never decides alone. It counts on a message that the row's own request has caused.
  const marked = (mark) =>
    all(`body [class*=${mark} i]:not(a, button, label, ${CONTROLS}, :has(${CONTROLS}))`)
      .filter((element) => isVisible(element) && !element.closest("table:not(:has(input[type=text]))"))
      .filter((element) => [...element.classList].some((name) => RegExp(`^[^:]*${mark}`, "i").test(name)))
      .flatMap(linesOf);
  const invalid = [...fields]
    .filter(([field]) => field.ariaInvalid === "true")
    .map(([field, name]) => {
      const ids = `${field.getAttribute("aria-errormessage")} ${field.getAttribute("aria-describedby")}`;
      const lines = ids.split(/\s+/).flatMap((id) => linesOf(document.getElementById(id)));
      return `${name}: ${lines.filter((line) => !oldLines.includes(line)).join(" ") || "it is marked as invalid"}`;
    });

  // Another form may be a next step. A search form is none. A list's cells and its menu ask for nothing.
  const QUESTION = ":is(:read-write, :invalid):not(thead ~ * *, form:has(thead ~ * [type=checkbox]) select)";
  const loose = all(":invalid").filter((one) => one.form === null && isVisible(one) && !fields.has(one));
  const forms = loose.length ? { "outside a form": true } : {};
  for (const form of all("form:not([role=search])").filter(isVisible)) {
    const controls = all(`${CONTROLS}, button`, form).filter(isVisible);
    const isOurs = fields.size === Object.keys(selectors).length && form.contains([...fields.keys()][0]);
    const isSearch = /get/i.test(form.getAttribute("method") ?? (form.hasAttribute("action") ? "get" : ""));
    const asks = controls.some((one) => one.matches(QUESTION) && (!one.value || one.validity.valueMissing));
    if (controls.length && !isOurs && !(isSearch && !form.querySelector(":required")))
      forms[controls.map((control) => control.name || control.type).join(" ")] = asks;
  }

  // Scripts may show a message until the page has loaded. A slow image gets one second, and no more.
  const parsedAt = performance.getEntriesByType("navigation")[0]?.domContentLoadedEventEnd;
  const isLoaded = document.readyState === "complete" || (parsedAt && performance.now() - parsedAt > 1000);

  return {
    url: location.href,
    document: performance.timeOrigin,
    is_loading: !isLoaded,
    has_sign_in_form: hasSignInForm,
    has_password: all("input[type=password]").some(isVisible),
    values: Object.fromEntries([...fields].map(([field, name]) => [name, field.value])),
    lines: linesOf(document.body),
    successes: marked("success"),
    errors: [...new Set([...marked("error"), ...marked("danger")])],
    invalid,
    forms,
  };
};
