package bmc

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

const simulatorConfig = `name "test"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 %d
  priv_limit admin
  allowed_auths_callback md5
  allowed_auths_user md5
  allowed_auths_operator md5
  allowed_auths_admin md5
  guid 0123456789abcdef0123456789abcdef
endlan
chassis_control "./chassis"
user 2 true "admin" "%s" admin 4 md5
`

const simulatorCommands = `mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02
mc_enable 0x20
`

const chassisScript = `#!/bin/bash
case "$1 $2" in
  "get power") echo "power:$(cat power)" ;;
  "set power") echo "$3" >power ;;
esac
`

func freeUDPPort(t *testing.T) int {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).Port
}

func TestIPMIAgainstOpenIPMISimulator(t *testing.T) {
	testenv.Need(t, "ipmi_sim")
	dir, port := t.TempDir(), freeUDPPort(t)
	target := targetAt(t, fmt.Sprint("127.0.0.1:", port))
	expectFault(t, target, api.ReasonBMCUnreachable, "connection refused")

	for name, content := range map[string]string{
		"lan.conf": fmt.Sprintf(simulatorConfig, port, password), "commands": simulatorCommands, "chassis": chassisScript, "power": "0\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	simulator := exec.CommandContext(t.Context(), testenv.Tool(t, "ipmi_sim"), "-n", "-c", "lan.conf", "-f", "commands", "-s", dir)
	simulator.Dir = dir
	if err := simulator.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = simulator.Wait() })

	client := New(target)
	testenv.Eventually(t, "the simulator answers", func() error {
		_, err := client.State(t.Context())
		return err
	})
	switchOnAndOff(t, client, func() bool {
		power, _ := os.ReadFile(filepath.Join(dir, "power"))
		return strings.HasPrefix(string(power), "1")
	})
	// The simulator has room for 63 sessions.
	for range 100 {
		if _, err := client.State(t.Context()); err != nil {
			t.Fatal(err)
		}
	}

	wrongPassword, wrongUser := target, target
	wrongPassword.Password, wrongUser.Username = "guess", "nobody"
	expectFault(t, wrongPassword, api.ReasonBadCredentials, "refused")
	expectFault(t, wrongUser, api.ReasonBadCredentials, "refused")
}
