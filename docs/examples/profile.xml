<?xml version="1.0" encoding="utf-8"?>
<experiment name="profile" format="1">
  <description>Compares how brightness runs from left to right.</description>
  <network>
    <node name="icon" method="scale" version="1">
      <input name="picture" source="ROOT"/>
      <parameter name="size" value="64"/>
    </node>
    <node name="profile" method="profile" version="1">
      <input name="picture" source="icon"/>
    </node>
    <node name="profiles" method="collect" version="1">
      <input name="feature" source="profile"/>
    </node>
    <node name="distance" method="euclidean" version="1">
      <input name="query" source="profile"/>
      <input name="references" source="profiles"/>
    </node>
    <sink name="distances" source="distance"/>
  </network>
  <setting name="profile.of" value="columns"/>
</experiment>
