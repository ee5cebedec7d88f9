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
        controls.find(
          (control) => control.matches("button") && /(sign|log) ?(in|on)/i.test(control.innerText),
        );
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
  const fieldsIn = (element) => [...fields.keys()].filter((field) => element.contains(field));

  // Sites mark their messages with ARIA roles, and with class names such as errorlist or alert-danger.
  const marksOf = (element) =>
    [element.role, ...element.classList].filter((mark) => !mark?.includes(":")).join(" ");
  const KINDS = { error: /error|invalid|danger/i, success: /success/i, warning: /warning/i };
  const ownKind = (element) => Object.keys(KINDS).find((kind) => KINDS[kind].test(marksOf(element)));
  const isBanner = (element) => /alert|flash|message|notice|notification|toast/i.test(marksOf(element));
  const isInListing = (element) => element.closest("table") && !fieldsIn(element.closest("table")).length;
  const marked = all("body [class], body [role]")
    .filter((element) => ownKind(element) || element.matches("[role=alert], [role=status], .alert, .flash"))
    .filter(
      (element) => !element.matches("a, button, input, select, textarea, .badge") && !isInListing(element),
    )
    .filter((element) => isVisible(element) && linesOf(element).length);
  const texts = marked.filter(
    (element) => !element.querySelector("input:not([type=hidden]), select, textarea"),
  );

  const describers = (field) =>
    `${field.getAttribute("aria-errormessage")} ${field.getAttribute("aria-describedby")}`
      .split(/\s+/)
      .flatMap((id) => document.getElementById(id) ?? []);
  function fieldOf(message) {
    const named = [...fields.keys()].find(
      (field) => message.control === field || describers(field).some((element) => element.contains(message)),
    );
    let box = message;
    while (box !== document.body && !fieldsIn(box).length) box = box.parentElement;
    const isAlone = fieldsIn(box).length === 1 && box.closest("form");
    return fields.get(named ?? (isAlone && fieldsIn(box)[0])) ?? "";
  }

  const messages = texts
    .filter((element) => !texts.some((inner) => inner !== element && element.contains(inner)))
    .map((element) => ({
      field: fieldOf(element),
      text: linesOf(element).join(" "),
      kind:
        texts
          .filter((outer) => outer.contains(element))
          .map(ownKind)
          .findLast(Boolean) ?? "",
      is_banner: isBanner(element) || isBanner(element.parentElement),
    }));

  // Some sites mark the field or its box, and not the message. Then the message is the text that is new there.
  const old = new Set(oldLines);
  for (const [field, name] of fields) {
    const boxes = marked.filter(
      (box) => ownKind(box) === "error" && box.contains(field) && fieldsIn(box).length === 1,
    );
    const isInvalid = boxes.length || field.matches("[aria-invalid=true], .is-invalid");
    if (!isInvalid || messages.some((message) => message.field === name && message.kind === "error"))
      continue;
    const lines = [...boxes, ...describers(field)].flatMap(linesOf).filter((line) => !old.has(line));
    const text = [...new Set(lines)].join(" ") || "it is marked as invalid";
    messages.push({ field: name, text, kind: "error", is_banner: false });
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
    fields: [...fields.values()],
    lines: linesOf(document.body),
    messages,
  };
};
