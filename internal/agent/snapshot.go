package agent

import (
	"context"
	"io"
	"net/http"

	"github.com/muster/muster/internal/protocol"
)

func (m *managerLink) PutSnapshot(ctx context.Context, name, digest string, content *io.SectionReader) error {
	answer, err := m.send(ctx, http.MethodPut, protocol.SnapshotsPath+name+"/"+digest, content)
	if err != nil {
		return err
	}
	return answer.Close()
}
