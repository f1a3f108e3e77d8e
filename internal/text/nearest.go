package text

import "strings"

// Nearest returns the names that typed is likeliest a slip for: those the fewest edits away, if that is few for its length.
func Nearest(typed string, names []string) []string {
	limit := min(1+len(typed)/5, 3)
	var nearest []string
	for _, name := range names {
		if max(len(name)-len(typed), len(typed)-len(name)) > limit {
			continue
		}
		if edits := distance(strings.ToLower(typed), name); edits < limit {
			limit, nearest = edits, []string{name}
		} else if edits == limit {
			nearest = append(nearest, name)
		}
	}
	return nearest
}

// distance counts the insertions, deletions, changes and swaps of neighbours that make b of a.
func distance(a, b string) int {
	rows := make([][]int, len(a)+1)
	for i := range rows {
		rows[i] = make([]int, len(b)+1)
		for j := range rows[i] {
			switch {
			case i == 0 || j == 0:
				rows[i][j] = i + j
			case a[i-1] == b[j-1]:
				rows[i][j] = rows[i-1][j-1]
			default:
				rows[i][j] = 1 + min(rows[i-1][j], rows[i][j-1], rows[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					rows[i][j] = min(rows[i][j], 1+rows[i-2][j-2])
				}
			}
		}
	}
	return rows[len(a)][len(b)]
}
