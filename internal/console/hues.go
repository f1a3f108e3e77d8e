package console

import "slices"

// hues gives each cluster one of the colours of page/theme.css: the least used, for as long as the cluster exists.
// The console keeps them, and not the page, so that they are the same in every tab and after a reload.
type hues struct {
	of    map[string]int
	users [8]int
}

func (h *hues) take(cluster string) int {
	hue, has := h.of[cluster]
	if !has {
		hue = slices.Index(h.users[:], slices.Min(h.users[:]))
		h.of[cluster] = hue
		h.users[hue]++
	}
	return hue
}

func (h *hues) release(cluster string) {
	if hue, has := h.of[cluster]; has {
		delete(h.of, cluster)
		h.users[hue]--
	}
}
