package api

import "strconv"

// What a manager says about itself. These are annotations of its Member, since managers of every version keep those.
const (
	// AnnotationVersion is the manager's version of Muster.
	AnnotationVersion = "muster.dev/version"
	// AnnotationFormat is the newest format of the store that the manager agrees to.
	AnnotationFormat = "muster.dev/format"
	// AnnotationBoot is the manager's --boot-listen, if it has one.
	AnnotationBoot = "muster.dev/boot"
	// AnnotationStore is the format that the store has and, if the manager could go further, what that waits for.
	AnnotationStore = "muster.dev/store"
)

// Format returns the newest format of the store that the manager agrees to. One that does not say understands only the first.
func (m *Member) Format() int {
	format, _ := strconv.Atoi(m.Annotations[AnnotationFormat])
	return max(format, 1)
}
