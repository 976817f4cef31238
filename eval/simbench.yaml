# SimBench's rural medium-voltage grid in its scenario for 2034, with its own limits and its own year of profiles.
# The battery is our addition. The wind farms keep a power factor of 0.95 at full power.
network: 1-MV-rural--2-sw
devices:
  - {kind: solar, name: "MV1.101 SGen *", group: roofs}
  - {kind: wind, name: "MV1.101 SGen 1", group: wind2}
  - {kind: wind, name: "MV1.101 MV SGen 2", group: wind14, q_mvar: 1.3}
  - {kind: wind, name: "MV1.101 MV SGen 3", group: wind15, q_mvar: 0.55}
  - {kind: wind, name: "MV1.101 MV SGen 4", group: wind49, q_mvar: 1.6}
  - {kind: wind, name: "MV1.101 MV SGen 7", group: wind69, q_mvar: 0.6}
  - {kind: battery, bus: 68, p_mw: 1, mwh: 3}
  - {kind: shed, name: "*", share: 0.2, group: town}
  - {kind: tap, name: "*", group: taps}
