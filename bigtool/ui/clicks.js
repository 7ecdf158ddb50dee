// After one decision the next card may slide under the pointer. The second half of a double click must not decide it.
export default function () {
  const ignoreRepeat = (event) => {
    const button = event.target.closest('[data-testid^="stBaseButton-"]');
    if (event.detail > 1 && button?.closest('[class*="st-key-card-"], [class*="st-key-several-"]')) event.stopPropagation();
  };
  window.addEventListener("click", ignoreRepeat, true);
  return () => window.removeEventListener("click", ignoreRepeat, true);
}
