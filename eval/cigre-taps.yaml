# pandapower's CIGRE medium-voltage feeder, with tap changers and a capacitor bank beside the devices of cigre.yaml.
network: cigre.json
voltage_band: [0.95, 1.05]
devices:
  - {kind: wind, name: "WKA 7", q_mvar: 0.5}
  - {kind: battery, name: "Battery *", mwh: 2}
  - {kind: shed, name: "Load R5", share: 0.5}
  - {kind: shed, name: "Load CI9", share: 0.5}
  - {kind: tap, name: "Trafo *", steps: 9, step_percent: 1.25}
  - {kind: capacitor, bus: 6, name: "Cap 6", q_mvar: 2, steps: 4}
