package record

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/text"
)

// SetCondition is meta.SetStatusCondition for a message that may quote a tenant or a machine.
func SetCondition(conditions *[]metav1.Condition, condition metav1.Condition) (changed bool) {
	condition.Message = message(condition.Message)
	return meta.SetStatusCondition(conditions, condition)
}

// message makes one line without control characters, short enough that a status always fits a transaction.
// It cuts the middle, since the next step comes last.
func message(said string) string {
	const half = 2 << 10
	if said = text.Line(said); len(said) > 2*half {
		said = strings.ToValidUTF8(said[:half]+" … "+said[len(said)-half:], "")
	}
	return said
}
