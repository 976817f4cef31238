# CIGRE's medium-voltage benchmark feeder, from pandapower, at peak load. The controls are this package's own choice.
network: cigre_mv
radial: true
devices:
  - {kind: tap, name: "Trafo *", steps: 9, step_percent: 1.25}
  - {kind: capacitor, bus: 6, name: "Cap 6", q_mvar: 2, steps: 4}
  - {kind: switch, name: "*"}
  - {kind: shed, name: "Load CI*", share: 0.5, group: industry}
scenarios: {load_scale: [0.7, 1.15], load_factors: {Load R1: [0.7, 1.1], Load R12: [0.7, 1.1]}}
