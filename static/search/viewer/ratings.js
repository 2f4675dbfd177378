// Ratings in the viewer. The form has a slider for each result, and shares its draft with the result page.

const WORDS = ["unlike", "somewhat unlike", "not rated", "somewhat alike", "alike"];

/** `results` are the links of the strip. */
export function keepRatings(form, results) {
  const sliderOf = (result) => form.elements[`rating-${result.dataset.id}`];
  const unsent = () => Object.entries(drafts.get(form.dataset.draft) ?? {});
  let current;

  function describe() {
    for (const result of results.filter(sliderOf)) {
      const rating = sliderOf(result).valueAsNumber;
      const mark = result.querySelector(".rated");
      sliderOf(result).ariaValueText = WORDS[2 + Math.sign(rating) * Math.ceil(2 * Math.abs(rating))];
      mark.dataset.sign = Math.sign(rating);
      mark.textContent = WORDS[2 + 2 * Math.sign(rating)].replace(WORDS[2], "");
    }
    form.querySelector("button").disabled = !unsent().length;
  }

  document.addEventListener("drafts:changed", describe);
  describe();
  // After a drag, the arrow keys should go to the next image and not move the slider.
  form.addEventListener("pointerup", ({ target }) => setTimeout(() => target.blur()));
  // Images that were rated on the result page need not be in the strip.
  form.addEventListener("formdata", ({ formData }) => unsent().forEach(([name, value]) => formData.set(name, value)));

  return {
    show(result) {
      current = sliderOf(result);
      for (const slider of form.querySelectorAll("[type=range]")) slider.hidden = slider !== current;
      form.querySelector(".slider").hidden = !current;
    },
    /** Giving the same rating again takes it back. */
    rate(rating) {
      if (!current) return;
      current.value = current.valueAsNumber === rating ? 0 : rating;
      drafts.save(form);
    },
  };
}
