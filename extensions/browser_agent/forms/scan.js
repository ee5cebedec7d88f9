// Reads one form out of the DOM, in the shape of FormSchema. It returns null if the page has none.
(wanted) => {
  const BUTTONS = ["submit", "image", "button", "reset"];
  const tidy = (text) => (text ?? "").replace(/\s+/g, " ").trim();
  const isVisible = (element) => element.checkVisibility({ visibilityProperty: true });
  const isTicked = (field) => ["checkbox", "radio"].includes(field.type);
  // A widget hides a <select>, and stands after it or around it. Its search box is not a field of the form.
  const widgetOf = (select) => select.closest("[role=combobox], [role=listbox]") ?? select.nextElementSibling;
  const isInWidgetOf = (select, element) =>
    element !== select &&
    !element.name &&
    element.matches("[role], [type=search]") &&
    widgetOf(select)?.contains(element);
  // A date picker may hide its field too, and show a copy without a name right after it.
  const originalOf = (element) =>
    element.matches("input[type=hidden][name] + input[readonly]:not([name])")
      ? element.previousElementSibling
      : null;
  const selects = [...document.querySelectorAll("select")];
  const isField = (element) =>
    element.matches("input, select, textarea") &&
    ![...BUTTONS, "hidden"].includes(element.type) &&
    (element.name || element.ariaHidden !== "true") &&
    !selects.some((select) => isInWidgetOf(select, element));
  // Not form.elements, form.id and so on: a field named "elements" or "id" would hide them.
  const controlsOf = (form) =>
    [...document.querySelectorAll("input, select, textarea, button")].filter((control) =>
      form.matches("form") ? control.form === form : form.contains(control),
    );

  // By name where that is enough, since frameworks make up new ids at each visit.
  function selectorOf(element) {
    const tag = element.localName;
    if (originalOf(element)) return `${selectorOf(originalOf(element))} + input`;
    const has = (name) => {
      const value = element.getAttribute(name);
      return value ? `[${name}="${value.replace(/["\\]/g, "\\$&").replace(/\n/g, "\\a ")}"]` : "";
    };
    const hasFixedValue = ["radio", "checkbox", ...BUTTONS].includes(element.type);
    const candidates = [has("name"), hasFixedValue && has("name") + has("value"), has("id"), has("type")];
    const unique = [...candidates.filter(Boolean), ""].find(
      (candidate) => document.querySelectorAll(tag + candidate).length === 1,
    );
    if (unique !== undefined) return tag + unique;
    const place = [...element.parentElement.children].indexOf(element) + 1;
    return `${selectorOf(element.parentElement)} > ${tag}:nth-child(${place})`;
  }

  function wordsOf(label) {
    const copy = label?.cloneNode(true);
    copy?.querySelectorAll("select, textarea, script, style").forEach((inner) => inner.remove());
    return tidy(copy?.textContent);
  }

  // The label of a field that a widget stands in for belongs to the other one of the two.
  const labelOfPartner = (element) =>
    [...document.querySelectorAll("label[for]")].find(
      (label) =>
        label.htmlFor === originalOf(element)?.id ||
        (element.matches("select") && label.control && isInWidgetOf(element, label.control)),
    );

  function labelOf(element) {
    const shown = element.ariaHidden && element.parentElement.querySelector(":scope > [role=combobox]");
    const ids = (shown || element).getAttribute("aria-labelledby")?.split(/\s+/) ?? [];
    return (
      tidy(ids.map((id) => (id === shown?.id ? "" : wordsOf(document.getElementById(id)))).join(" ")) ||
      tidy(element.getAttribute("aria-label")) ||
      wordsOf(element.labels?.[0] ?? labelOfPartner(element)) ||
      tidy(element.getAttribute("placeholder") ?? element.getAttribute("title"))
    );
  }

  function describe(group, name) {
    const [first] = group;
    const rule = (attribute) => first.getAttribute(attribute) ?? undefined;
    const isUsable = (element) => !element.matches(":disabled, [readonly]") && isVisible(element);
    const field = {
      name,
      type: first.localName === "input" ? first.type : first.localName,
      selector: selectorOf(first),
      label: labelOf(first),
      required: group.some((element) => element.required && isUsable(element)),
      prefilled: group.some((element) => (isTicked(first) ? element.checked : element.value !== "")),
      multiple: Boolean(first.multiple) || (first.type === "checkbox" && group.length > 1),
      pattern: rule("pattern"),
      min: rule("min"),
      max: rule("max"),
      step: rule("step"),
      minLength: first.minLength > 0 ? first.minLength : undefined,
      maxLength: first.maxLength >= 0 ? first.maxLength : undefined,
      autocomplete: rule("autocomplete"),
    };
    if (first.role === "spinbutton" && field.type === "text") {
      Object.assign(field, { type: "number", step: "any" });
    } else if (field.type === "select") {
      const offered = [...first.options].filter((option) => option.value && !option.disabled);
      field.options = offered.map((option) => ({ value: option.value, label: tidy(option.label) }));
    } else if (field.type === "radio" || (isTicked(first) && field.multiple)) {
      const box = first.closest("fieldset, [role=radiogroup], [role=group]");
      field.label = box ? wordsOf(box.querySelector("legend")) || labelOf(box) : "";
      field.options = group.map((one) => ({ value: one.value, label: labelOf(one), selector: selectorOf(one) }));
    }
    return field;
  }

  // With several forms, the one that shows the most fields is meant, and not the search box above it.
  const isShown = (field) => isVisible(field) || (field.matches("select") && isVisible(field.parentElement));
  const size = (form) => controlsOf(form).filter(isField).filter(isShown).length;
  // A cookie banner floats above the page, and has only boxes to tick.
  const floats = (box) => box && (getComputedStyle(box).position === "fixed" || floats(box.parentElement));
  const isBanner = (form) => floats(form) && controlsOf(form).filter(isField).every(isTicked);
  const forms = [...document.querySelectorAll(wanted ?? "form")].filter((form) => wanted || !isBanner(form));
  const [form] = (wanted || forms.length ? forms : [document.body]).sort((a, b) => size(b) - size(a));
  if (!form || !size(form)) return null;

  const groups = new Map();
  for (const element of controlsOf(form).filter(isField)) {
    const base = element.name || originalOf(element)?.name || element.id || labelOf(element) || "field";
    const joins = (group) => element.name && isTicked(element) && group[0].type === element.type;
    let name = base;
    for (let n = 2; groups.has(name) && !joins(groups.get(name)); n++) name = `${base}_${n}`;
    groups.set(name, [...(groups.get(name) ?? []), element]);
  }

  // HTML's rule: the default button is the form's first submit button, even if it is hidden.
  const buttons = controlsOf(form).filter((control) => BUTTONS.includes(control.type));
  const isSubmit = (button) => ["submit", "image"].includes(button.type);
  const shown = buttons.filter(isVisible);
  const submit = form.matches("form")
    ? buttons.find(isSubmit)
    : (shown.find((button) => button.matches("[type=submit]")) ?? shown.find(isSubmit));
  const pressed = submit ?? shown.findLast((button) => button.type === "button");
  return {
    name: form.getAttribute("name") ?? form.getAttribute("id") ?? "",
    formSelector: form.matches("form") ? selectorOf(form) : undefined,
    submitSelector: pressed && selectorOf(pressed),
    fields: [...groups].map(([name, group]) => describe(group, name)),
  };
};
